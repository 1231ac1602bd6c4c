# Trains the surrogate from R, and saves weights that a simulation's library loads.
library(tfcc)

set.seed(0)
flows <- data.frame(speed = runif(4096), density = runif(4096))
drag <- flows$density * flows$speed^2 / 2

net <- tfcc_compile("drag.model")
fit(net, flows, drag, epochs = 30, lr = 0.003, verbose = FALSE)
tfcc_save_weights(net, "drag.safetensors")
cat(sprintf("%.4f\n", predict(net, data.frame(density = 0.5, speed = 0.8))))
