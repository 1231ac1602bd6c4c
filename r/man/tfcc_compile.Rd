\name{tfcc_compile}
\alias{tfcc_compile}
\alias{tfcc}
\alias{print.tfcc_net}
\alias{summary.tfcc_net}
\title{Compile a Model}
\description{
Runs the command \command{tfcc} on a model, and loads the machine code that it makes. The command is
the one in \code{options(tfcc.command = )}, or else on the \env{PATH}. \code{summary} prints the
net's layers, shapes and parameters.
}
\usage{
tfcc_compile(model, ...)
}
\arguments{
\item{model}{The path of a \file{.model}, \file{.keras}, \file{.h5} or \file{.onnx} file, or the
text of a model file.}
\item{...}{Flags of \command{tfcc} and \command{tfcc import}, such as
\code{define = list(hidden = 64)}, \code{precision = "f64"} or \code{weights = "runs/digits"}.}
}
\value{
A net, which holds the model and its present weights. All copies of it share those. It ends with the
R process, so keep its run's folder or use \code{\link{tfcc_save_weights}}, not \code{saveRDS}.
}
\seealso{\code{\link{fit}}}
\examples{
if (nzchar(Sys.which("tfcc"))) {
  net <- tfcc_compile("model twice(x: f32[2]) { 2 * x }", gpu = "none")
  predict(net, rbind(c(1, 2), c(3, 4)))
}
}
