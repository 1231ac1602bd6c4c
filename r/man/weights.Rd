\name{weights}
\alias{weights.tfcc_net}
\alias{weights<-}
\alias{weights<-.tfcc_net}
\alias{tfcc_load_weights}
\alias{tfcc_save_weights}
\alias{tfcc_classes}
\alias{tfcc_run_folder}
\title{A Net's Weights}
\description{
Weights have Keras's names and shapes. A call that fails changes none of them.
}
\usage{
\method{weights}{tfcc_net}(object, ...)
weights(object) <- value
tfcc_load_weights(net, path)
tfcc_save_weights(net, path)
tfcc_classes(net)
tfcc_run_folder(net)
}
\arguments{
\item{object, net}{A net from \code{\link{tfcc_compile}}.}
\item{...}{Not used.}
\item{value}{A named list of arrays, which replace the weights of those names.}
\item{path}{A safetensors file. For loading it may also be the folder of a finished run or study, or
\code{"initial"}.}
}
\value{
\code{weights} returns a named list of arrays. \code{tfcc_classes} returns the label of each class, or
\code{NULL} if the labels were 0 to n - 1. \code{tfcc_run_folder} returns the folder of the run that
the weights are from, or \code{NA}.
}
