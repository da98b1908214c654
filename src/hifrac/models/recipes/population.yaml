# The default model: any optically selected galaxy, from any subset of the features, without distance.
format_version: 1
name: population
seed: 1420
method: population
surveys:
  xgass: {optical: 5, hi: 20}
  resolve: {optical: 3, hi: 8}
  sdss_lowz: {optical: 1, hi: 4}
  eco: {optical: 0.5, hi: 0.3}
  durbala: {optical: 0.02, hi: 0.05}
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
  schedule: {epochs: 12, batch_size: 512, learning_rate: 0.005, weight_decay: 0.05}
student:
  members: 4
  hidden: [48, 48]
  components: 3
  rows: 800000
  schedule: {epochs: 20, batch_size: 2048, learning_rate: 0.03, weight_decay: 0.001, orthogonal_steps: true}
calibration: {stretch: 1.0, shift_dex: 0.0, shared_error_dex: 0.05}
