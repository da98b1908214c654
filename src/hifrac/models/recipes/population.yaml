# The default model: any optically selected galaxy, from any subset of the features, without distance.
format_version: 1
name: population
seed: 1420
method: population
density:
  components: 10
  steps: 30
teacher:
  members: 4
  hidden: [32, 32]
  components: 3
  # The prior for gas-poor galaxies, in log10(M_HI/M*).
  gas_poor_mean: -2.4
  gas_poor_sigma: 0.6
  fillings: 4
  # How often a row of each kind is seen in an epoch.
  deep_copies: 6
  detections_only_share: 0.4
  schedule: {epochs: 12, batch_size: 256, learning_rate: 0.005, weight_decay: 0.05}
student:
  members: 4
  hidden: [48, 48]
  components: 3
  rows: 500000
  schedule: {epochs: 8, batch_size: 512, learning_rate: 0.008, weight_decay: 0.001}
calibration: {stretch: 1.0, shift_dex: 0.0, shared_error_dex: 0.05}
