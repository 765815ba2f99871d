# ProbGAN (He et al., ICLR 2019), Appendix B. Settings that the paper does not
# specify follow the authors' code, and docs/methods.md lists them.
column_types: none
num_generators: 10
num_discriminators: 4
batch_size: 64  # every discriminator receives all 64, whereas Appendix B.1 gives each one 16
fakes_per_generator: 12
sampler: adam
precondition: false  # with sampler=sghmc, Algorithm 1 as printed
generator_pace: 1
weight_decay: 0
discriminator_weight_decay: 0
beta1: 0.5
beta2: 0.999
decay_share: 0
average_decay: 0
instance_noise: 0
flip: false
distort_epochs: 0
strong_distortion: false
latent_bits: 0
full_rate_inputs: 0
label_weight: 1
r1_weight: 0
consistency: 0
rotation: 0
propagation: 0
propagation_share: 0
distillation: 0
calibration_share: 0
flip_predictions: false
posterior_samples: 8
feature_matching: 0
psa_history: heads
psa_weight: 1
psa_every: 10
discriminator_width: 0
discriminator_depth: 0

gan:
  num_discriminators: 1
mgan:
  num_discriminators: 1

images:
  architecture: dcgan
  width: 128
  depth: 0
  max_start_size: 7
  latent_size: 100
  share_generators: true
  share_modulation: false
  share_discriminators: true
  residual_trunk: false
  discriminator_norm: true
  discriminator_bias: false
  modulate: false
  smooth_upsampling: false
  pool_features: false
  patch_colouring: 0
  learning_rate: 2e-4
  noise: 0.004243  # noise factor 0.03 x sqrt(0.02)
  steps: 195313  # 250 epochs of 50,000 images
stl10:
  steps: 390625  # 250 epochs
imagenet32:
  steps: 1000912  # 50 epochs

vectors:
  width: 1000
  depth: 1
  latent_size: 10
  share_generators: false
  share_discriminators: false
  correlate: false
  input_gain: 1
  output_gain: 1
  learning_rate: 1e-4
  # Algorithm 1's gradient noise, sqrt(2 x 0.1 / 1e-4), on a loss that is a mean over 50,000
  # examples and 10 generators. docs/reproduce.md gives the derivation.
  noise: 9e-5
  steps: 20000  # not specified in the paper
