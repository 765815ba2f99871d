"""The mathematics of training: objectives, loss terms, priors, samplers and schedules."""
