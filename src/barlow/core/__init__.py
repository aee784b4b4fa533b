"""What every other part needs: errors, the file format, locks and the device."""
