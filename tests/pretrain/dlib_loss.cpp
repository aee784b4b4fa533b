// Reads N, D, lambda and two views' projections (2N, D). Writes dlib's loss, then its gradient.
#include <dlib/dnn/loss.h>

#include <iostream>

// All that a loss layer asks of the network below it.
struct Projections {
    dlib::resizable_tensor values, gradient;
    const dlib::tensor& get_output() const { return values; }
    dlib::tensor& get_gradient_input() { return gradient; }
    unsigned sample_expansion_factor() const { return 2; }
};

int main() {
    long rows, dims;
    float lambda;
    std::cin >> rows >> dims >> lambda;
    Projections network{dlib::resizable_tensor(2 * rows, dims), dlib::resizable_tensor(2 * rows, dims)};
    for (float& value : network.values) std::cin >> value;
    network.gradient = 0;
    std::cout.precision(9);
    std::cout << dlib::loss_barlow_twins_(lambda).compute_loss_value_and_gradient(network.values, network);
    for (float value : network.gradient) std::cout << ' ' << value;
}
