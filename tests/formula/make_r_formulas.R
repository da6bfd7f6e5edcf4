# Generates random formulas over simulated data, and records the rank and log-likelihood of R's glm.
# Usage, from this directory: Rscript make_r_formulas.R [count] [seed]
library(splines)
arguments <- replace(c(400, 1), seq_along(commandArgs(TRUE)), as.integer(commandArgs(TRUE)))
set.seed(arguments[2])
n <- 300
data <- data.frame(
  y = rpois(n, 6), x = round(runif(n, 1, 10), 3), z = round(rnorm(n), 3), k = rpois(n, 1.5),
  a = sample(c("p", "Q", "r"), n, TRUE), b = sample(c("Yes", "no"), n, TRUE),
  code = sample(c(2, 10, 30), n, TRUE), flag = runif(n) < 0.4, other = runif(n) < 0.6
)
data$site <- paste0(data$a, sample(1:2, n, TRUE))  # nested in a, with labels of its own
data$gap <- ifelse(data$a == "p", sample(c("v", "w"), n, TRUE), sample(c("u", "v", "w"), n, TRUE))
write.csv(data, "r_formulas_data.csv", row.names = FALSE, quote = FALSE)

# A formula takes at most one spelling of each column, so that its numbers are not collinear.
spellings <- list(
  c("x", "x", "log(x)", "I(x^2)", "poly(x, 2)", "poly(x, 2, raw=TRUE)", "ns(x, 2)", "bs(x, degree=1, knots=c(7, 3))",
    "pmin(x, 6)", "cut(x, c(0, 4, 7, Inf))", "sin(2*pi*x/12)", "I(2 * x %% 3)", "cut(x, 3)"),
  c("z", "z", "scale(z)", "I(z > 0)", "I(!(z > 0.2))", "ifelse(z > 0, z, 0)", "pmax(z, -z^2)", "I(-z^2 + z)"),
  c("k", "I(k %in% 1:2)", "I(k %/% 2)", "ns(k, df=2)", "ifelse(k > 1, 'many', 'few')"),
  c("a", "a", "a", "relevel(factor(a), ref='r')", "I(a %in% c('p', 'r'))"),
  c("b", "b", "I(b == 'no')"),
  c("factor(code)", "as.factor(code)", "relevel(factor(code), ref=2)", "code"),
  "flag", "other", "site", "gap"
)
operators <- c(" + ", " + ", " + ", " * ", ":", ":", " / ", " %in% ")
combine_variables <- function(variables, is_nested = FALSE) {
  if (length(variables) == 1) return(variables)
  left <- seq_len(sample(length(variables) - 1, 1))
  text <- paste0(combine_variables(variables[left], TRUE), sample(operators, 1), combine_variables(variables[-left], TRUE))
  if (runif(1) < 0.1) paste0("(", text, ")^2") else if (is_nested && runif(1) < 0.5) paste0("(", text, ")") else text
}
results <- NULL
while (NROW(results) < arguments[1]) {
  variables <- sapply(sample(spellings, sample(2:4, 1)), function(x) x[sample(length(x), 1)])
  terms <- combine_variables(variables)
  if (runif(1) < 0.35) terms <- paste0(terms, sample(c(" + ", " + ", " - "), 1), paste(sample(variables, 2), collapse = ":"))
  formula <- paste0("y ~ ", sample(c("", "", "", "0 + "), 1), terms, sample(c(rep("", 8), " - 1"), 1))
  fit <- try(suppressWarnings(glm(as.formula(formula), poisson, data)), silent = TRUE)
  if (!inherits(fit, "try-error") && fit$rank %in% 1:30 && fit$converged) {
    results <- unique(rbind(results, data.frame(formula, rank = fit$rank, loglik = round(logLik(fit)[1], 5))))
  }
}
write.csv(results, "r_formulas.csv", row.names = FALSE)
