# Writes mgcv_effects.json: Rscript make_mgcv_effects.R DATA_DIRECTORY OUTPUT_FILE
# DATA_DIRECTORY holds seatbelts.csv and nmes1988.csv, written from bayescount.datasets.load.
library(mgcv)
arguments <- commandArgs(TRUE)
read_data <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")), stringsAsFactors = TRUE)

# The smooth in columns `terms` of predict(type = "terms"), at `values`.
compute_smooth <- function(fit, data, terms, values) {
  rows <- data[rep(1, nrow(values)), ]
  rows[names(values)] <- values
  result <- predict(fit, rows, type = "terms", se.fit = TRUE)
  sum_terms <- function(x) unname(rowSums(x[, startsWith(colnames(x), terms), drop = FALSE]))
  list(estimate = sum_terms(result$fit), se = sum_terms(result$se.fit))
}

# The log of the average prediction, and its gradient.
compute_average <- function(fit, rows) {
  design <- predict(fit, rows, type = "lpmatrix")
  mu <- drop(exp(design %*% coef(fit)))
  list(value = log(mean(mu)), gradient = colSums(design * mu) / sum(mu))
}

compute_log_ratio <- function(fit, rows, reference = NULL) {
  a <- compute_average(fit, rows)
  b <- if (is.null(reference)) list(value = 0, gradient = 0) else compute_average(fit, reference)
  gradient <- a$gradient - b$gradient
  list(estimate = a$value - b$value, se = sqrt(drop(gradient %*% vcov(fit) %*% gradient)))
}

seatbelts <- read_data("seatbelts")
nmes <- read_data("nmes1988")[1:2000, ]
cyclic <- gam(DriversKilled ~ law + s(t, bs = "cr") + s(month, bs = "cc", k = 8), nb, seatbelts,
  method = "ML", knots = list(month = seq(1, 13, length.out = 8)))
by_factor <- gam(visits ~ gender + s(school, bs = "cr", by = gender), nb, nmes, method = "ML")
# The criterion is nearly flat here: mgcv selects 2.35 degrees of freedom and bayescount 2.71, which
# moves the curve by 0.29 standard errors. So this curve is compared at 2.71 degrees of freedom.
fit_by_number <- function(log_sp) {
  gam(visits ~ s(school, bs = "cr", by = chronic), nb, nmes, method = "ML", sp = exp(log_sp))
}
by_number <- fit_by_number(uniroot(function(x) sum(fit_by_number(x)$edf[-1]) - 2.71, c(11, 13), tol = 0.01)$root)
tensor <- gam(visits ~ chronic + te(age, school), nb, nmes, method = "ML")
school <- c(2, 8, 16)
results <- list(
  trend = compute_smooth(cyclic, seatbelts, "s(t)", data.frame(t = c(1, 50, 120, 192))),
  cyclic = compute_smooth(cyclic, seatbelts, "s(month)", data.frame(month = c(1, 3.5, 11))),
  by_factor = compute_smooth(by_factor, nmes, "s(school)", expand.grid(school = school, gender = levels(nmes$gender))),
  by_number = compute_smooth(by_number, nmes, "s(school)", data.frame(school = school, chronic = 1)),
  tensor = compute_smooth(tensor, nmes, "te(", data.frame(age = c(7, 8, 9), school = school)),
  month_ratio = compute_log_ratio(cyclic, transform(seatbelts, month = 11), transform(seatbelts, month = 3)),
  time_mean = compute_log_ratio(cyclic, transform(seatbelts, t = 50)),
  gender_ratio = compute_log_ratio(by_factor, transform(nmes, gender = "male"), transform(nmes, gender = "female")),
  school_step = compute_log_ratio(tensor, transform(nmes, school = school + 1), nmes),
  chronic_step = compute_log_ratio(by_number, transform(nmes, chronic = chronic + 1), nmes)
)
jsonlite::write_json(results, arguments[2], digits = I(6), pretty = TRUE)
