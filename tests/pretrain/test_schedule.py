import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import linregress, norm

from barlow.pretrain.schedule import Schedule
from barlow.pretrain.trend import falling_probability
from tests.pictures import settings_with

NOISE = np.random.default_rng(0).normal(size=60_000)


def schedule_for(recipe, *assignments, steps=10**6, epoch_steps=1562):
    return Schedule(settings_with(*assignments, recipe=recipe).pretrain, steps, epoch_steps)


def shrink_steps(losses):
    schedule, steps = schedule_for("dlib"), []
    for done in range(1, len(losses)):
        if schedule.plateau_check_due(done):
            schedule.shrink_on_plateau(losses[:done])
            steps += [done] * (schedule.plateau.shrinks - len(steps))
        if schedule.finished(done):
            break
    return steps, schedule


@given(st.integers(3, 300), st.floats(-0.05, 0.05))
def test_the_trend_is_least_squares(count, slope):
    losses = NOISE[:count] + slope * np.arange(count)
    fit = linregress(np.arange(count), losses)
    assert falling_probability(losses) == pytest.approx(norm.cdf(-fit.slope / fit.stderr), abs=1e-9)


def test_a_falling_loss_keeps_its_rate():
    assert shrink_steps(NOISE - 1e-4 * np.arange(60_000))[0] == []


def test_a_flat_loss_runs_three_rates_and_stops():
    steps, schedule = shrink_steps(np.full(60_000, 3.0))
    # The first multiple of 51 with 10,000 losses, then again after each 1,400 are replaced.
    assert steps == [10_047, 11_475, 12_903]
    assert schedule.finished(12_903)
    schedule.plateau.shrinks = 2
    assert not schedule.finished(12_903)
    assert schedule.rate(12_903) == pytest.approx(1e-5)


def test_spikes_do_not_hide_progress():
    losses = 0.01 * NOISE[:10_100] - 1e-5 * np.arange(10_100)
    losses[9000::10] += 50
    assert falling_probability(losses) < 0.5
    assert shrink_steps(losses)[0] == []


def test_the_third_rise_in_a_row_shrinks_the_rate():
    schedule, shrinks = schedule_for("dlib", "pretrain.rollback_steps=50"), []
    assert not schedule.is_rising(NOISE[:100] - 0.1 * np.arange(100))
    for _ in range(3):
        assert schedule.is_rising(NOISE[:100] + 0.1 * np.arange(100))
        schedule.resume_after_rise(schedule.plateau.rise_threshold, 50)
        shrinks.append(schedule.plateau.shrinks)
    assert shrinks == [0, 0, 1]


def test_lightning_warms_up_for_ten_epochs_then_holds():
    rates = [schedule_for("lightning").rate(step) for step in (7809, 15_619, 300_000)]
    assert rates == pytest.approx([5e-5, 1e-4, 1e-4])


@given(st.integers(1, 200), st.integers(1, 50))
def test_the_linear_rate_is_positive_and_never_climbs_back(steps, epoch_steps):
    schedule = schedule_for("base", steps=steps, epoch_steps=epoch_steps)
    rates = np.array([schedule.rate(step) for step in range(steps)])
    assert 0 < rates.min() <= rates.max() <= schedule.settings.learning_rate
    assert (np.diff(rates[rates.argmax() :]) <= 0).all()
