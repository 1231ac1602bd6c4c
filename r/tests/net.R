library(tfcc)
if (!nzchar(Sys.which("tfcc"))) stop("these tests need the tfcc command on the PATH")
setwd(tempdir())

compiled <- function(text, ...) tfcc_compile(text, cpu = "native", gpu = "none", ...)
near <- function(a, b) isTRUE(all.equal(a, b, tolerance = 1e-5, check.attributes = FALSE))
fails <- function(code, words) {
  message <- tryCatch({ code; "no error" }, error = conditionMessage)
  if (!grepl(words, message, fixed = TRUE)) stop("expected '", words, "', but got: ", message)
}

# An element has the same indices in R and in the model, for few rows and for many.
net <- compiled(c("const shift = 0", "model echo(x: f32[2, 3]) {", "param w = zeros([3, 2])",
                  "param b = 0.0", "x @ w + b + shift }"), define = list(shift = 1e5 / 1e4))
w <- matrix(1:6, 3)
weights(net) <- list(w = w, b = 0.5)
stopifnot(near(weights(net), list(w = w + 0, b = 0.5)), dim(weights(net)$w) == c(3, 2))
weights(net)$b <- 1
for (rows in c(1, 5, 500)) {
  x <- array(seq_len(rows * 6) %% 17L, c(rows, 2, 3))
  y <- predict(net, x)
  stopifnot(dim(y) == c(rows, 2, 2), near(y[rows, , ], x[rows, , ] %*% w + 11))
  stopifnot(identical(y, predict(net, x + 0)))
}
fails(predict(net, array(0, c(4, 3, 2))), "[2, 3]")
fails(predict(net, array(1i, c(4, 2, 3))), "complex")
fails(weights(net) <- list(w = t(w)), "[3, 2]")
fails(predict(unserialize(serialize(net, NULL)), x), "tfcc_compile again")
fails(compiled("model wrong(x: f32) { dense(x, 3, activaton = relu) }"), "activaton")

# A matrix and a factor, a data frame, and a file give the same weights.
flowers <- "model flowers(x: f32[4]) { x |> normalization() |> dense(8, activation = tanh) |> dense(3) }
  train { loss = sparse_categorical_crossentropy(from_logits = true), metrics = [accuracy]
    optimizer = adam(learning_rate = 0.02), epochs = 20 }"
net <- compiled(flowers)
x <- as.matrix(iris[1:4])
history <- fit(net, x, iris$Species, out = "matrix", verbose = FALSE)
trained <- weights(net)
scores <- predict(net, iris[1:4])
stopifnot(nrow(history) == 20, history$loss[20] < history$loss[1] / 3,
          basename(tfcc_run_folder(net)) == "matrix", tfcc_classes(net) == levels(iris$Species))
right <- mean(colnames(scores)[max.col(scores)] == iris$Species)
stopifnot(right > 0.9, near(evaluate(net, x, iris$Species, verbose = FALSE)[["accuracy"]], right))
scaled <- iris
scaled$Sepal.Width <- scale(iris$Sepal.Width, FALSE, FALSE)
stopifnot(identical(predict(net, x[, 4:1]), scores), near(predict(net, unname(x)), scores),
          identical(predict(net, newdata = scaled), scores))
write.csv(iris, "iris.csv", row.names = FALSE)
for (data in list(iris, transform(iris, Species = as.character(Species)), "iris.csv")) {
  tfcc_load_weights(net, "initial")
  fit(net, data, verbose = FALSE)
  stopifnot(identical(weights(net), trained))
}
tfcc_save_weights(net, "flowers.safetensors")
stopifnot(near(predict(compiled(flowers, weights = "flowers.safetensors"), x), scores))
stopifnot(near(parallel::mclapply(1:2, function(i) predict(net, x), mc.cores = 2)[[2]], scores))

history <- fit(net, x, iris$Species, validation_data = list(x = iris[1:4], y = iris$Species),
               epochs = 2, verbose = 0)
stopifnot(length(history$val_accuracy) == 2)
fails(fit(net, replace(x, 7, NA), iris$Species, verbose = FALSE), "row 7")
fails(fit(net, x, iris$Species[-1], verbose = FALSE), "149")
fails(fit(net, x, iris$Species, epocs = 1), "epocs")

tfcc_load_weights(net, "initial")
fit(net, iris[51:150, ], verbose = FALSE)
stopifnot(identical(colnames(predict(net, x)), c("versicolor", "virginica", NA)))

# An interrupt saves the run, and the same call takes it to the result of an unbroken one.
train <- function(out) fit(net, x, iris$Species, epochs = 400, batch_size = 1, out = out)
tfcc_load_weights(net, "initial")
suppressMessages(train("unbroken"))
unbroken <- weights(net)
tfcc_load_weights(net, "initial")
interrupt <- function(condition) {
  if (grepl("loss", conditionMessage(condition)) && !sent) tools::pskill(Sys.getpid(), tools::SIGINT)
  sent <<- sent || grepl("loss", conditionMessage(condition))
  invokeRestart("muffleMessage")
}
sent <- FALSE
ending <- tryCatch(withCallingHandlers(train("broken"), message = interrupt), interrupt = identity)
stopifnot(inherits(ending, "tfcc_stopped"), !identical(weights(net), unbroken))
stopifnot(nrow(suppressMessages(train("broken"))) == 400, identical(weights(net), unbroken))

# Whichever package is attached last, both its objects and Keras's find their methods.
if (requireNamespace("generics", quietly = TRUE)) {
  registerS3method("fit", "other", function(object, ...) "theirs", asNamespace("generics"))
  stopifnot(fit(structure(1, class = "other")) == "theirs")
  fails(fit(1), "no applicable method")
  stopifnot(nrow(generics::fit(net, iris, epochs = 1, verbose = FALSE)) == 1)
}
