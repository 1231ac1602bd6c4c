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
  targets <- as_columns(y)
  structure(c(as_columns(x), targets), is_table = is.data.frame(x), targets = length(targets))
}

# As in Keras, `validation_data = list(x, y)` is a pair.
as_flag <- function(name, value) {
  if (!name %in% c("data", "validation_data", "test_data")) return(spell(value))
  is_pair <- is.list(value) && length(value) == 2 && is.null(names(value))
  if (is_pair) as_source(value[[1]], value[[2]]) else as_source(value)
}
