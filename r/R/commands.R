# Training, evaluation and prediction.

# Returns a function that shows one piece of news. A bar is drawn only where it can be redrawn.
console <- function(verbose) {
  drawn <- 0
  function(kind, text) {
    if (drawn) cat("\r", strrep(" ", drawn), "\r", sep = "", file = stderr())
    drawn <<- 0
    if (kind == "warning" || (kind == "line" && verbose)) message(text)
    if (kind == "progress" && verbose && (interactive() || isatty(stderr()))) {
      text <- strtrim(text, getOption("width") - 1)
      cat(text, file = stderr())
      drawn <<- nchar(text, "width")
    }
  }
}

run_command <- function(net, command, x, y, verbose, flags) {
  flags <- check_named(flags)
  flags <- Map(as_flag, names(flags), flags)
  if (!is.null(x) || !is.null(y)) {
    if ("data" %in% names(flags)) stop("give the data as `x` or as `data`, not both", call. = FALSE)
    flags$data <- as_source(x, y)
  }
  show <- console(!isFALSE(as.logical(verbose)))
  on.exit(show("end", ""))
  ending <- .Call(net_run, net$pointer, command, flags, show)
  if (ending$end == "failed") stop(errorCondition(ending$message, class = "tfcc_error"))
  if (ending$end == "stopped") {
    said <- if (command == "train") "stopped and saved; the same call goes on" else "stopped"
    stop(structure(list(message = said), class = c("tfcc_stopped", "interrupt", "condition")))
  }
  ending$results
}

# Keras has generics of these names, which ours may hide.
fit <- function(object, ...) UseMethod("fit")
evaluate <- function(object, ...) UseMethod("evaluate")

# From here, dispatch would find the default methods below again.
from_outside <- function(generic, ...) generic(...)
environment(from_outside) <- baseenv()

fit.default <- function(object, ...) from_outside(generics::fit, object, ...)
evaluate.default <- function(object, ...) from_outside(generics::evaluate, object, ...)

fit.tfcc_net <- function(object, x = NULL, y = NULL, ..., verbose = TRUE) {
  history <- run_command(object, "train", x, y, verbose, list(...))
  invisible(data.frame(history, check.names = FALSE))
}

evaluate.tfcc_net <- function(object, x = NULL, y = NULL, ..., verbose = TRUE) {
  unlist(run_command(object, "evaluate", x, y, verbose, list(...)))
}

predict.tfcc_net <- function(object, x = newdata, ..., newdata = NULL, verbose = FALSE) {
  is_plain <- !...length() && is.numeric(x) && !is_named_matrix(x)
  outputs <- if (is_plain) .Call(net_predict, object$pointer, list(x))
  if (is.null(outputs)) outputs <- run_command(object, "predict", x, NULL, verbose, list(...))
  if (length(outputs) != 1) return(if (length(outputs)) outputs else invisible())
  output <- outputs[[1]]
  classes <- tfcc_classes(object)
  if (is.matrix(output) && length(classes) && ncol(output) >= length(classes)) {
    colnames(output) <- classes[seq_len(ncol(output))] # NA where no class has that output
  }
  output
}
