"""The reproduction of "Estimating H I Mass Fraction in Galaxies with Bayesian Neural Networks".

Only `hifrac.reproduce` imports this package. The sections, equations, tables and figures that its docstrings cite are
the paper's. Start at `run`, which calls the other modules in about this order:

config
    The settings of a run, and the names of the catalogue's columns.
sample
    The paper's galaxies and their splits.
gas_fractions
    The linear relations that the paper takes as its classical baseline.
search
    The optional random search for hyperparameters.
experiments
    Which fits are made, what each is tested on, and how an interrupted run resumes.
learners
    How each kind of model is fitted.
results
    The scores of all the fits, and the CSV tables.
sample_report, results_report
    The sections of the HTML report.
"""
