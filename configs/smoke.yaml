# Small networks and few steps, to check an installation or a dataset in seconds.
width: 8
discriminator_width: 0
latent_size: 8
batch_size: 16
fakes_per_generator: 4
steps: 20
log_every: 5
checkpoint_every: 10
sample_every: 20
