"""A model as text: its likelihood, its parts and its priors."""

import re

from bayescount.errors import format_items
from bayescount.formula.parsing import format_term_name
from bayescount.priors.blocks import PriorBlock
from bayescount.results.display import describe_model, format_facts, format_notes
from bayescount.specification import Specification
from bayescount.terms.group import LKJ_SHAPE


def format_model(model: Specification) -> str:
    """Format the printout of a model."""
    link = model.family.link.name
    left_sides = {"main": f"{link}(mu)", "zero": "logit(p)", "dispersion": "log(theta)"}
    likelihood = {model.response.name: f"~ {model.family.describe()}"}
    for part, design in model.designs.items():
        offsets = [f"offset({offset.name})" for offset in design.side.offsets]
        latent = [syntax.name for syntax in design.side.latent]
        summands = [*map(format_term_name, design.side.written_terms), *offsets, *latent]
        likelihood[left_sides[part]] = f"= {' + '.join(summands)}"
    priors = {}
    for block, indices in model.parameterization.blocks:
        if block.part != "group":
            is_shown = model.layout.is_shown[indices]
            shown = format_items(model.parameters[indices[is_shown]].get_level_values("term"))
            hidden = "the unpenalised lines of smooths" * (not is_shown.all())
            names = " and ".join(filter(None, (shown, hidden)))
            priors[_format_label(block)] = f"~ {block.prior}{_describe_scale(block, names)}"
    for term in model.layout.latent_terms:
        specs = term.get_parameter_specs()
        has_slopes = term.is_group and term.column_names != ["Intercept"]
        specs = specs[: term.column_count] if term.is_group else specs
        blocks = model.parameterization.priors[term.name].blocks
        for spec, block in zip(specs, blocks, strict=False):
            is_standardized = has_slopes and block.distribution.is_proper and not block.is_given
            priors[spec.name] = f"~ {block.prior}{' on the standardised design' * is_standardized}"
        if term.is_group and term.column_count > 1:
            priors[f"cor{term.syntax.name}"] = f"~ LKJ({1 if model.choices.is_flat else LKJ_SHAPE})"
    sections = {"Model": describe_model(model), "Likelihood": likelihood, "Priors": priors}
    texts = [f"{title}\n{format_facts(lines)}" for title, lines in sections.items()]
    return "\n\n".join([*texts, *format_notes(model.notes)])


def _format_label(block: PriorBlock) -> str:
    words = {
        "_centred": " intercept",
        "_scaled": " slopes",
        "_levels": " levels",
        "_given_": ", your prior ",
    }
    return re.sub("|".join(words), lambda match: words[match[0]], block.name)


def _describe_scale(block: PriorBlock, terms: str) -> str:
    if block.is_logged or not (block.is_given or block.distribution.is_proper):
        return ""
    if block.is_given:
        return f" for {terms}"
    if block.name.endswith("_centred"):
        return " at the centre of the predictors"
    if block.name.endswith("_levels"):
        return f" for the effect of each level, less their mean, behind {terms}"
    return f" per robust standard deviation, or per step between two values, for {terms}"
