# Simulates the inputs in this folder, and records what limma 3.54.1 and edgeR 3.40.2 make of them.
# Run it here: Rscript make.R
suppressMessages(library(edgeR))
set.seed(1)
keep <- function(table, name) {
    table <- data.frame(id = rownames(table), table, check.names = FALSE)
    write.table(table, paste0(name, ".tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
}
named <- function(values) {
    matrix(values, ncol = 12, dimnames = list(paste0("g", seq_len(length(values) / 12)), ids))
}
ids <- paste0("s", 1:12)
samples <- data.frame(
    group = rep(c("A", "B", "C"), 4), sex = rep(c("f", "m"), each = 6),
    donor = paste0("d", rep(1:4, each = 3)), age = sample(20:70, 12), row.names = ids
)
keep(samples, "samples")

logs <- named(round(rnorm(120, 8) + rnorm(120 * 12) * sqrt(0.5 / rchisq(120, 5)), 3))
logs[1:20, samples$group == "B"] <- logs[1:20, samples$group == "B"] + 1
gaps <- logs
gaps[cbind(sample(120, 90, TRUE), sample(12, 90, TRUE))] <- NA
gaps[1, 1:3] <- NA # a whole donor
keep(logs, "logs")
keep(gaps, "gaps")

moderated <- function(values, formula, tested) {
    fit <- suppressWarnings(eBayes(lmFit(values, model.matrix(formula, samples))))
    topTable(fit, tested, number = Inf, sort.by = "none", confint = length(tested) == 1)
}
covariate <- moderated(logs, ~ group + age, "age")
means <- lmFit(logs, model.matrix(~ 0 + group + sex, samples))
keep(signif(cbind(
    covariate[c("logFC", "CI.L", "CI.R", "t", "P.Value", "adj.P.Val")],
    joint = moderated(logs, ~ donor + group, c("groupB", "groupC"))$F,
    interaction = moderated(logs, ~ group * sex, c("groupB:sexm", "groupC:sexm"))$F,
    spline = moderated(logs, ~ splines::bs(age, df = 3), 2:4)$F,
    contrast = eBayes(contrasts.fit(means, c(-1, 0.5, 0.5, 0)))$t[, 1],
    gaps = moderated(gaps, ~ donor + age, "age")$t
), 10), "moderated")

mean <- outer(exp(rnorm(200, 4, 1.8)), runif(12, 0.5, 2))
mean[1:30, samples$sex == "m"] <- 4 * mean[1:30, samples$sex == "m"]
counts <- named(rnbinom(length(mean), mu = mean, size = 12))
keep(counts, "counts")
design <- model.matrix(~ group + sex, samples)
reads <- calcNormFactors(DGEList(counts[filterByExpr(counts, design), ]))
weighted <- voom(reads, design)
keep(reads$samples[-1], "libraries")
keep(structure(signif(weighted$weights, 5), dimnames = dimnames(weighted$E)), "weights")
keep(signif(moderated(weighted, ~ group + sex, "sexm")[c("logFC", "AveExpr", "t")], 8), "voom")
