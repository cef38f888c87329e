# Prints the figures that tests/analyses/test_survival.py expects.
# Run it as: Rscript survival_nki295.R PATH/TO/nki295
library(survival)
folder <- commandArgs(TRUE)[1]
x <- as.matrix(read.delim(file.path(folder, "expression.tsv.gz"), row.names = 1, quote = ""))
d <- read.delim(file.path(folder, "samples.tsv"), row.names = 1)[colnames(x), ]

signature <- sweep(x, 2, apply(x, 2, median))[1:12, ]
d$high <- round(colMeans(signature - apply(signature, 1, median)), 12) > 0
d$years <- ceiling(d$time_years) # whole years, so that nearly every time is tied
show <- function(name, values) cat(name, "=", paste(signif(values, 10), collapse = ", "), "\n")

for (time in c("time_years", "years")) {
  cat("#", time, "\n")
  outcome <- Surv(d[[time]], d$event)
  at <- summary(survfit(outcome ~ I(!high), d), times = 5)
  show("at_five", c(rbind(at$surv, at$lower, at$upper)))
  curves <- survfit(outcome ~ I(!high), d)
  show("curve_sums", c(sum(curves$n.risk), sum(curves$surv), sum(curves$lower), sum(curves$upper)))
  show("log_rank", c(
    survdiff(outcome ~ high, d)$chisq,
    survdiff(outcome ~ high + strata(node_positive), d)$chisq,
    survdiff(outcome ~ high, d, subset = node_positive == "n")$chisq
  ))
  cox <- summary(coxph(outcome ~ high + corr70 + factor(esr1) + strata(node_positive), d))
  show("hazard_ratio", cox$conf.int[, 1])
  show("hazard_upper", cox$conf.int[, 4])
}
show("fisher", c(fisher.test(d$high, d$metastasis)$p.value, fisher.test(d$high, d$id_check)$p.value))
