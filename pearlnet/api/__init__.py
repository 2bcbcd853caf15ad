"""What users hold: networks, results, engines, batches and simulations."""
