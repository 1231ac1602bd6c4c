# Runs the tfcc command.

# A value as a flag takes it. Numbers keep all their digits, and whole ones have no exponent.
spell <- function(value) {
  if (anyNA(value)) stop("a flag or an option cannot be NA", call. = FALSE)
  if (is.logical(value)) value <- tolower(value)
  if (is.numeric(value)) {
    digits <- function(count) chartr(",", ".", sprintf("%.*g", count, as.numeric(value)))
    value <- ifelse(as.numeric(digits(15L)) == value, digits(15L), digits(17L))
  }
  enc2utf8(paste(path.expand(as.character(value)), collapse = ","))
}

check_named <- function(flags) {
  if (length(flags) && (is.null(names(flags)) || !all(nzchar(names(flags))))) {
    stop("further arguments need their names, as in `epochs = 5`", call. = FALSE)
  }
  Filter(Negate(is.null), flags)
}

# One with names, such as `define`, is repeated for each.
flag_words <- function(name, value) {
  flag <- paste0("--", gsub("_", "-", name))
  if (!is.null(names(value))) {
    texts <- vapply(value, spell, "")
    is_list <- name == "define" & lengths(value) > 1
    return(paste0(flag, "=", names(value), "=", ifelse(is_list, paste0("[", texts, "]"), texts)))
  }
  if (isTRUE(value)) flag else if (!isFALSE(value)) paste0(flag, "=", spell(value))
}

run_tfcc <- function(action, flags, input, output) {
  command <- getOption("tfcc.command", Sys.which("tfcc"))
  if (!nzchar(Sys.which(command))) {
    stop("there is no tfcc command: put it on the PATH, or name it with options(tfcc.command = )",
         call. = FALSE)
  }
  words <- c(action, unlist(Map(flag_words, names(flags), flags)), "-o", output, "--", input)
  log <- file.path(dirname(output), "messages")
  status <- system2(command, shQuote(words), stdout = FALSE, stderr = log)
  said <- paste(readLines(log, warn = FALSE, encoding = "UTF-8"), collapse = "\n")
  said <- gsub(paste0(dirname(output), "/"), "", said, fixed = TRUE)
  if (status != 0) {
    stop(if (nzchar(said)) sub("^(tfcc: )?(error: )?", "", said) else "tfcc was ended by a signal",
         call. = FALSE)
  }
  if (nzchar(said)) message(said)
}

tfcc_compile <- function(model, ...) {
  if (!is.character(model) || !length(model)) {
    stop("`model` is a file or the text of one; save a Keras model to a file first", call. = FALSE)
  }
  flags <- check_named(list(...))
  folder <- tempfile("tfcc-", tempdir(check = TRUE))
  dir.create(folder)
  on.exit(unlink(folder, recursive = TRUE))
  text <- paste(model, collapse = "\n")
  path <- path.expand(text)
  if (grepl("{", text, fixed = TRUE) && !file.exists(path)) {
    path <- file.path(folder, "text.model")
    writeLines(enc2utf8(text), path, useBytes = TRUE)
  }
  if (tolower(tools::file_ext(path)) %in% c("keras", "h5", "hdf5", "onnx")) {
    stem <- file.path(folder, tools::file_path_sans_ext(basename(path)))
    is_for_import <- names(flags) %in% c("shape", "batch_axis", "define")
    run_tfcc("import", flags[is_for_import], path, paste0(stem, ".model"))
    path <- paste0(stem, ".model")
    flags <- utils::modifyList(list(weights = paste0(stem, ".safetensors")), flags[!is_for_import])
  }
  object <- file.path(folder, "net.so")
  run_tfcc("--host", flags, path, object)
  structure(list(pointer = .Call(net_open, object)), class = "tfcc_net")
}
