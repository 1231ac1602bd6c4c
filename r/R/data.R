# Prepares R's data for the runtime, which converts and checks it.

# Copies nothing but text in another encoding than UTF-8, and times that are lists.
as_column <- function(values) {
  if (inherits(values, "POSIXlt")) values <- as.POSIXct(values)
  if (!is.atomic(values)) {
    stop("data must be vectors, arrays or factors, not a ", class(values)[1], call. = FALSE)
  }
  if (is.character(values)) values <- enc2utf8(values)
  if (is.factor(values)) attr(values, "levels") <- enc2utf8(levels(values))
  values
}

# Names of columns must count, or a matrix with another order of them would be misread.
is_named_matrix <- function(data) {
  names <- if (is.matrix(data)) colnames(data)
  length(names) && !anyNA(names) && all(nzchar(names)) && !anyDuplicated(names)
}

# A column that `scale` has made is a matrix.
as_table <- function(data) {
  if (is_named_matrix(data)) data <- as.data.frame(data, stringsAsFactors = FALSE)
  plain <- function(column) if (is.matrix(column) && ncol(column) == 1) column[, 1] else column
  if (is.data.frame(data)) data[] <- lapply(data, plain)
  data
}

as_columns <- function(data) {
  if (is.null(data)) return(list())
  is_one <- !is.list(data) || inherits(data, "POSIXlt")
  columns <- lapply(if (is_one) list(data) else data, as_column)
  if (!is.null(names(columns))) names(columns) <- enc2utf8(names(columns))
  columns
}

is_path <- function(data) {
  is.character(data) && length(data) == 1 && is.null(dim(data))
}

# What `--data` gets: the text of a source, or arrays.
as_source <- function(x, y = NULL) {
  if (is_path(x) && (is.null(y) || is_path(y))) return(spell(c(x, y)))
  x <- as_table(x)
  targets <- as_columns(as_table(y))
  structure(c(as_columns(x), targets), is_table = is.data.frame(x), targets = length(targets))
}

# As in Keras, `validation_data = list(x, y)` is a pair.
as_flag <- function(name, value) {
  if (name == "sample_weight") {
    stop("for sample weights, add a column to the target and write a loss for it", call. = FALSE)
  }
  if (!name %in% c("data", "validation_data", "test_data")) return(spell(value))
  is_pair <- is.list(value) && length(value) == 2 && !is.data.frame(value) &&
    (is.null(names(value)) || identical(names(value), c("x", "y")))
  if (is_pair) as_source(value[[1]], value[[2]]) else as_source(value)
}
