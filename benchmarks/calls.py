"""One typical call of every public function.

A call's parameters name its inputs, as a pytest test names its fixtures. Each input is built once,
by its function in `INPUT_FACTORIES`, and is excluded from the call's time.
"""

import inspect
import io
from dataclasses import replace
from functools import partial

import bayescount as bc
from bayescount import checks, classical, effects, plots
from benchmarks.subprocesses import run_python

FIT_OPTIONS = {"random_seed": 1, "progressbar": False}
TRIANGLES = {
    x: {"type": "Polygon", "coordinates": [[(x, 0), (x + 1, 0), (x, 1)]]} for x in range(10)
}


def build_model(problem):
    return problem.build_model()


def fit_posterior(model):
    return model.fit(**FIT_OPTIONS)


def fit_mle(model):
    return model.fit("mle", **FIT_OPTIONS)


def fit_poisson_mle(problem):
    """Fit a Poisson MLE, as the reduced model of comparisons."""
    return fit_mle(replace(problem, family="poisson").build_model())


def fit_logistic_mle(problem):
    """Fit a logistic MLE to the indicator y > 1."""
    return fit_mle(bc.Model(problem.formula, problem.data.eval("y = y > 1"), "binomial"))


def fit_grouped_mle(problem):
    """Fit an MLE with one group per ten rows."""
    data = problem.data.assign(g=problem.data.index // 10)
    return fit_mle(bc.Model("y ~ x0 + (1 | g)", data, problem.family))


def fit_space_time_mle(problem):
    """Fit an MLE with a smooth, a series of 20 times and a row of 10 areas."""
    data = problem.data.assign(t=problem.data.index // 10 % 20, area=problem.data.index % 10)
    graphs = {"area": {index: [index + 1] for index in range(9)}}
    return fit_mle(bc.Model("y ~ s(x0) + ar1(t) + icar(area)", data, problem.family, graphs=graphs))


def fit_reduced_posterior(problem):
    """Fit a posterior with one predictor, as the reduced model of comparisons."""
    return fit_posterior(bc.Model("y ~ x0", problem.data, problem.family))


def export_datatree(posterior):
    return posterior.to_arviz()


def compute_contrasts(posterior):
    return effects.pairwise(posterior, "f")


def run_analysis(problem):
    """Analyse two families only, so that the report is timed even if a full analysis times out."""
    return bc.analyze(
        problem.formula, problem.data, families=["poisson", "negbinomial"], **FIT_OPTIONS
    )


def save_fit(posterior, output_directory):
    posterior.save(path := output_directory / "fit.nc")
    return path


def write_csv(problem, output_directory):
    problem.data.to_csv(path := output_directory / "data.csv", index=False)
    return path


INPUT_FACTORIES = {
    "model": build_model,
    "posterior": fit_posterior,
    "mle": fit_mle,
    "poisson_mle": fit_poisson_mle,
    "logistic_mle": fit_logistic_mle,
    "grouped_mle": fit_grouped_mle,
    "space_time_mle": fit_space_time_mle,
    "reduced_posterior": fit_reduced_posterior,
    "datatree": export_datatree,
    "contrasts": compute_contrasts,
    "analysis": run_analysis,
    "fit_path": save_fit,
    "csv_path": write_csv,
}
INPUT_NAME_BY_FACTORY = {factory: name for name, factory in INPUT_FACTORIES.items()}


def get_input_names(call):
    return list(inspect.signature(call).parameters)


class InputCache(dict):
    """Inputs by name: `problem`, `output_directory`, and others built on first access."""

    def __missing__(self, name):
        self[name] = self.bind_call(INPUT_FACTORIES[name])()
        return self[name]

    def bind_call(self, call):
        """Build the inputs of `call` and bind them as its arguments."""
        return partial(call, *(self[name] for name in get_input_names(call)))


def render_plot(plot, *arguments):
    """Draw a plot and render it to an in-memory PNG."""
    from matplotlib.figure import Figure

    figure = Figure()
    plot(*arguments, ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def add_areas(problem):
    return problem.data.assign(area=problem.data.index // 10)


def check_chain_of_areas(posterior, problem):
    graph = {index: [index + 1] for index in range(len(problem.data) // 10)}
    return checks.check_spatial_correlation(posterior, "area", graph, data=add_areas(problem))


def run_cli(problem, csv_path):
    script = "from bayescount.cli import main; raise SystemExit(main())"
    return run_python(script, "fit", csv_path, problem.formula, "--family", problem.family)


def run_workflow(problem):
    """Fit, check and predict. `checks.run` includes the dispersion and zero checks."""
    fit = fit_posterior(problem.build_model())
    return checks.run(fit), checks.loo(fit), fit.predict()


# A suffix after a colon distinguishes several calls of one function.
PUBLIC_CALLS = {
    "import": lambda: run_python("import bayescount"),
    "datasets.describe": lambda: bc.datasets.describe(),
    "datasets.load": lambda: bc.datasets.load("nmes1988"),
    "Prior": lambda: bc.Prior("Normal", mu=0, sigma=1),
    "Model": build_model,
    "Model.fit:mle": fit_mle,
    "Model.fit:map": lambda model: model.fit("map", **FIT_OPTIONS),
    "Model.fit:posterior": fit_posterior,
    "Model.sample_prior": lambda model: model.sample_prior(random_seed=1),
    "Fit.summary": lambda posterior: posterior.summary(),
    "Fit.coef": lambda posterior: posterior.coef(),
    "Fit.null_deviance": lambda mle: mle.null_deviance,
    "Fit.predict": lambda posterior: posterior.predict(),
    "Fit.predict:mle": lambda mle: mle.predict(),
    "Fit.predict:observation": lambda posterior: posterior.predict(kind="observation"),
    "Fit.predict_pmf": lambda posterior: posterior.predict_pmf(values=range(3)),
    "Fit.simulate": lambda posterior: posterior.simulate(100),
    "Fit.residuals": lambda posterior: posterior.residuals(),
    "Fit.influence": lambda posterior: posterior.influence(),
    "Fit.influence:mle": lambda mle: mle.influence(),
    "Fit.group_effects": lambda grouped_mle: grouped_mle.group_effects(),
    "Fit.to_arviz": export_datatree,
    "Fit.save": save_fit,
    "load": lambda fit_path: bc.load(fit_path),
    "checks.dispersion": lambda posterior: checks.dispersion(posterior),
    "checks.zeros": lambda posterior: checks.zeros(posterior),
    "checks.statistic": lambda posterior: checks.statistic(posterior, lambda y: y.max()),
    "checks.run": lambda posterior: checks.run(posterior),
    "checks.check_linearity": lambda posterior: checks.check_linearity(posterior),
    "checks.check_autocorrelation": lambda posterior: checks.check_autocorrelation(posterior),
    "checks.check_clustering": lambda posterior, problem: checks.check_clustering(
        posterior, "area", data=add_areas(problem)
    ),
    "checks.check_spatial_correlation": check_chain_of_areas,
    "checks.compute_correlogram": lambda posterior: checks.compute_correlogram(posterior),
    "checks.loo": lambda posterior: checks.loo(posterior),
    "checks.kfold": lambda posterior: checks.kfold(posterior, k=5),
    "checks.compare": lambda posterior, reduced_posterior: checks.compare(
        {"a": posterior, "b": reduced_posterior}
    ),
    "checks.prior_sensitivity": lambda posterior: checks.prior_sensitivity(posterior),
    "classical.anova": lambda mle: classical.anova(mle),
    "classical.drop1": lambda mle: classical.drop1(mle),
    "classical.step": lambda mle: classical.step(mle),
    "classical.profile_intervals": lambda mle: classical.profile_intervals(mle),
    "classical.robust": lambda mle: classical.robust(mle),
    "classical.pseudo_r2": lambda mle: classical.pseudo_r2(mle),
    "classical.lr_test": lambda poisson_mle, mle: classical.lr_test(poisson_mle, mle),
    "classical.vuong": lambda poisson_mle, mle: classical.vuong(poisson_mle, mle),
    "classical.dispersion_test": lambda poisson_mle: classical.dispersion_test(poisson_mle),
    "classical.goodness_of_fit": lambda poisson_mle: classical.goodness_of_fit(poisson_mle),
    "classical.hosmer_lemeshow": lambda logistic_mle: classical.hosmer_lemeshow(logistic_mle),
    "classical.hauck_donner": lambda logistic_mle: classical.hauck_donner(logistic_mle),
    "classical.calibration": lambda logistic_mle: classical.calibration(logistic_mle),
    "classical.confusion": lambda logistic_mle: classical.confusion(logistic_mle),
    "classical.scores": lambda logistic_mle: classical.scores(logistic_mle),
    "effects.variables": lambda posterior: effects.variables(posterior),
    "effects.average": lambda posterior: effects.average(posterior, "x0"),
    "effects.pairwise": compute_contrasts,
    "effects.curve": lambda posterior: effects.curve(posterior, "x0"),
    "effects.curve:mle": lambda mle: effects.curve(mle, "x0"),
    "effects.list_smooths": lambda space_time_mle: effects.list_smooths(space_time_mle),
    "effects.compute_smooth": lambda space_time_mle: effects.compute_smooth(space_time_mle),
    "plots.plot_smooth": lambda space_time_mle: render_plot(plots.plot_smooth, space_time_mle),
    "plots.plot_series": lambda space_time_mle: render_plot(plots.plot_series, space_time_mle),
    "plots.plot_map": lambda space_time_mle: render_plot(plots.plot_map, space_time_mle, TRIANGLES),
    "plots.plot_correlogram": lambda posterior: render_plot(plots.plot_correlogram, posterior),
    "plots.log_counts": lambda problem: render_plot(plots.log_counts, problem.data, "y", "x0"),
    "plots.coefficients": lambda posterior: render_plot(plots.coefficients, posterior),
    "plots.contrasts": lambda contrasts: render_plot(plots.contrasts, contrasts),
    "plots.curve": lambda posterior: render_plot(plots.curve, posterior, "x0"),
    "plots.rootogram": lambda posterior: render_plot(plots.rootogram, posterior),
    "plots.predictive": lambda posterior: render_plot(plots.predictive, posterior),
    "plots.mean_variance": lambda posterior: render_plot(plots.mean_variance, posterior),
    "plots.residuals": lambda posterior: render_plot(plots.residuals, posterior),
    "plots.qq": lambda posterior: render_plot(plots.qq, posterior),
    "plots.influence": lambda mle: render_plot(plots.influence, mle),
    "plots.calibration": lambda logistic_mle: render_plot(plots.calibration, logistic_mle),
    "plots.comparison": lambda poisson_mle, mle: render_plot(
        plots.comparison, {"a": poisson_mle, "b": mle}
    ),
    "Model.to_pymc": lambda model: model.to_pymc(),
    "Model.with_draws": lambda model, datatree: model.with_draws(datatree),
    "analyze": lambda problem: bc.analyze(problem.formula, problem.data, **FIT_OPTIONS),
    "analyze:two_families": run_analysis,
    "Analysis.to_html": lambda analysis, output_directory: analysis.to_html(
        output_directory / "report.html"
    ),
    "command": run_cli,
}
CALLS = PUBLIC_CALLS | {"workflow": run_workflow}
