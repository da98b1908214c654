# The configuration of `hifrac reproduce`. A file given with --config needs only the keys that it changes.
# Lists replace these lists, and `null` removes an input set or an ablation.
format_version: 1
seed: 1601
bootstrap_resamples: 10000

split: {validation: 0.2, test: 0.1}

inputs:
  paper:
    columns: [iMAG, Ag, Ai, logMsT, e_logMsT, logSFR22, surface_brightness_proxy, e_iMAG]
    models: [dummy, linear, gbt, vanilla, bnn, bnn-vi, bnn-mean, dbnn, hifrac]
  paper+distance:
    columns: [iMAG, Ag, Ai, logMsT, e_logMsT, logSFR22, surface_brightness_proxy, e_iMAG, Dist, RVel]
    models: [dummy, linear, gbt, vanilla, bnn, bnn-vi, bnn-mean, dbnn, hifrac]
  all:
    columns: [gext, iext, b/a, e_b/a, imag, e_imag, Ag, Ai, iMAG, e_iMAG, g-i, e_g-i, logMsT, e_logMsT,
              logMsM, e_logMsM, logMsG, e_logMsG, logSFR22, e_logSFR22, logSFRN, e_logSFRN, logSFRG,
              e_logSFRG, surface_brightness_proxy, Dist, RVel]
    models: [gbt, hifrac]
    fill_gaps: false
  distance:
    columns: [Dist, RVel]
    models: [gbt]

# The HEALPix pixels whose centres lie in this box are withheld from training and from early stopping.
sky_holdout:
  nside: 8
  ra_deg: [200, 230]
  dec_deg: [0, 20]
  inputs: [paper, paper+distance]
  models: [gbt, vanilla, bnn, hifrac]

ablations:
  without:
    no-proxy: [surface_brightness_proxy]
    no-ag-ai: [Ag, Ai]
    no-ai: [Ai]
  inputs: [paper]
  models: [gbt, vanilla, bnn, hifrac]
  splits: [test, sky]

# Test galaxies get Gaussian noise of these multiples of the catalogue's errors, each capped at largest_error.
noise:
  multiples: [0.5, 1, 2, 4]
  largest_error: 1.0

importance:
  models: [gbt, bnn, hifrac]

# Layers, learning rates, batch sizes, epochs, patience, passes and Vanilla's dropout are the paper's.
# The other values are the best found on validation rows; the search below starts from them.
networks:
  vanilla: {hidden: [128, 64], variance_head: false, passes: 0, learning_rate: 0.0005, batch_size: 64, dropout: 0.2,
            activation: relu, weight_decay: 0.0000013, decay: cosine}
  bnn: {hidden: [512, 256, 128], learning_rate: 0.0005, batch_size: 256,
        dropout: 0.058, activation: relu, weight_decay: 0.0025, decay: cosine}
  bnn-vi: {hidden: [512, 256, 128], learning_rate: 0.0005, batch_size: 256, dropout: 0,
           prior_scale: 0.1, activation: relu, weight_decay: 0.0, decay: constant}
  bnn-mean: {hidden: [512, 256, 128], variance_head: false, learning_rate: 0.0005, batch_size: 256,
             dropout: 0.24, activation: relu, weight_decay: 0.00005, decay: constant}
  dbnn: {hidden: [512, 256], head_hidden: [128, 64], learning_rate: 0.001, batch_size: 256,
         dropout: 0.058, activation: relu, weight_decay: 0.0025, decay: cosine}
gbt: {depth: 8, learning_rate: 0.041, subsample: 0.67, estimators: 1100}
hifrac: {members: 8, components: 3, hidden: [64, 64, 64], epochs: 40, patience: null,
         learning_rate: 0.0054, batch_size: 256, weight_decay: 0.1, decay: cosine}

# Used with --search. With keep_published false, it also varies the values that the paper gives.
search:
  trials: {gbt: 4, vanilla: 4, bnn: 4, bnn-vi: 4, bnn-mean: 2, dbnn: 2, hifrac: 2}
  keep_published: true
  inputs: [paper, all]
