// A procedure for write_sample_images(rows, 4, 1, 3) that has a little of everything: a frozen
// part, turns, a moving average, accumulation, both line searches, pictures and further models.
#pragma once

#define PROCEDURE                                                                                  \
  "option lr = 0.02\n"                                                                             \
  "def body(image) { image |> flatten() |> dense(5) |> batch_normalization() |> tanh() }\n"        \
  "model net(image: f32[4, 4, 1]) {\n"                                                             \
  "  code = body(image)\n"                                                                         \
  "  param gain = 1.0\n"                                                                           \
  "  show(gain, name = \"gain\")\n"                                                                \
  "  show(image, name = \"<image>\")\n"                                                            \
  "  add_loss(0.1 * square(code - 0.5), name = \"spread\")\n"                                      \
  "  gain * dense(code, 3, name = \"head\")\n"                                                     \
  "}\n"                                                                                            \
  "model encode(image: f32[4, 4, 1]) { body(image) }\n"                                            \
  "model guess() { dense(random_normal([5]), 3, name = \"head\") }\n"                              \
  "train head {\n"                                                                                 \
  "  data = \"x.npy,y.npy\"\n"                                                                     \
  "  loss = sparse_categorical_crossentropy(from_logits = true)\n"                                 \
  "  optimizer = sgd(learning_rate = lr, only = \"head\", use_ema = true, ema_momentum = 0.5)\n"   \
  "  batch_size = 7\n"                                                                             \
  "  validation_split = 0.2\n"                                                                     \
  "  epochs = 2\n"                                                                                 \
  "}\n"                                                                                            \
  "train turns {\n"                                                                                \
  "  optimizer = [sgd(learning_rate = lr, momentum = 0.5, minimize = \"spread\", times = 2),\n"    \
  "    sgd(learning_rate = lr, minimize = \"loss\", gradient_accumulation_steps = 2)]\n"           \
  "  metrics = [accuracy]\n"                                                                       \
  "}\n"                                                                                            \
  "train limited { optimizer = lbfgs(history_size = 2), batch_size = 1000, epochs = 3 }\n"         \
  "train full { optimizer = bfgs(times = 3, only = \"head\"), batch_size = 20, epochs = 1 }\n"

enum { PROCEDURE_ROWS = 45 }; // the last batch of the first stage has one row
