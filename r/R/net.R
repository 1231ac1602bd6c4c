# A compiled model's weights, and what it knows of itself.

# In the order of TfccHostText.
text_of <- function(net, which) {
  .Call(net_text, net$pointer, match(which, c("name", "source", "summary", "run")) - 1L)
}

print.tfcc_net <- function(x, ...) {
  cat("<tfcc net ", text_of(x, "name"), ">\n", sep = "")
  invisible(x)
}

summary.tfcc_net <- function(object, ...) {
  cat(text_of(object, "summary"))
  invisible(object)
}

tfcc_classes <- function(net) unlist(.Call(net_classes, net$pointer), use.names = FALSE)

tfcc_run_folder <- function(net) text_of(net, "run")

weights.tfcc_net <- function(object, ...) .Call(net_get_weights, object$pointer)

`weights<-` <- function(object, value) UseMethod("weights<-")

`weights<-.tfcc_net` <- function(object, value) {
  .Call(net_set_weights, object$pointer, as_columns(value))
  object
}

tfcc_load_weights <- function(net, path) {
  .Call(net_load, net$pointer, path.expand(path))
  invisible(net)
}

tfcc_save_weights <- function(net, path) {
  .Call(net_save, net$pointer, path.expand(path))
  invisible(net)
}
