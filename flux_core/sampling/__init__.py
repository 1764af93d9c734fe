"""From noise to a latent: tokens, the schedule and the Euler loop."""
