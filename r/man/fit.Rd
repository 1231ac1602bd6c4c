\name{fit}
\alias{fit}
\alias{fit.tfcc_net}
\alias{evaluate}
\alias{evaluate.tfcc_net}
\alias{predict.tfcc_net}
\title{Train, Evaluate and Predict}
\description{
These run the commands of a compiled program on data in memory or in files. \code{fit} trains on from
the net's present weights, into a run's folder. An interrupt or the job's time limit saves the run and
signals a condition of the class \code{tfcc_stopped}; the same call then resumes it.
}
\usage{
fit(object, ...)
evaluate(object, ...)
\method{fit}{tfcc_net}(object, x = NULL, y = NULL, ..., verbose = TRUE)
\method{evaluate}{tfcc_net}(object, x = NULL, y = NULL, ..., verbose = TRUE)
\method{predict}{tfcc_net}(object, x = newdata, ..., newdata = NULL, verbose = FALSE)
}
\arguments{
\item{object}{A net from \code{\link{tfcc_compile}}. Other objects go to the generics that Keras uses.}
\item{x, newdata}{An array whose first axis counts examples, a list with one for each input, a data frame, or
the path of a source. Without it, the data is that of the model's train block.}
\item{y}{The same for the targets, unless \code{x} holds them. Labels may be a factor.}
\item{...}{The program's flags and the model's options, such as \code{epochs = 5},
\code{validation_data = list(x, y)} or \code{out = "runs/first"}.}
\item{verbose}{Whether to show progress and results.}
}
\value{
\code{fit} invisibly returns a data frame with a row for each epoch. \code{evaluate} returns the loss
and the metrics as a named vector. \code{predict} returns the model's output, or a list of several.
The columns of class scores bear the names of the classes.
}
