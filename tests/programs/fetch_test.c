// Every address here is that of a server which the test starts on loopback.
#include "tests/support/sandbox.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int listener;
static const char *address;

// Serves the folder site/. The first part of the path may ask for a redirection or a fault.
static void answer(FILE *client, const char *target) {
  const char *path = strncmp(target, "http://", 7) == 0 ? strchr(target + 7, '/') : target;
  const char *rest = strchr(path + 1, '/');
  size_t size = 0;
  if (strncmp(path, "/moved/", 7) == 0) {
    fprintf(client, "HTTP/1.0 302 Found\r\nLocation: /good%s\r\n\r\n", rest);
  } else if (strncmp(path, "/huge/", 6) == 0) {
    fputs("HTTP/1.0 200 OK\r\nContent-Length: 99000000000\r\n\r\n", client);
  } else if (strncmp(path, "/portal/", 8) == 0) {
    fputs("HTTP/1.0 200 OK\r\n\r\n<html>Please log in</html>", client);
  } else if (!rest || !path_exists(formatted("site%s", rest))) {
    fputs("HTTP/1.0 404 Not Found\r\n\r\n", client);
  } else {
    const char *bytes = read_whole(formatted("site%s", rest), &size);
    fprintf(client, "HTTP/1.0 200 OK\r\nContent-Length: %zu\r\n\r\n", size);
    fwrite(bytes, 1, strncmp(path, "/cut/", 5) == 0 ? size / 2 : size, client);
  }
}

static void *serve(void *unused) {
  for (int connection = 0; (connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
    FILE *from = fdopen(connection, "r"), *to = fdopen(dup(connection), "w");
    if (!from || !to) abort();
    char line[1024], target[1024] = "/";
    while (fgets(line, sizeof line, from) && *line != '\r') sscanf(line, "GET %1023s", target);
    FILE *log = fopen("requests", "a");
    if (!log) abort();
    fprintf(log, "%s\n", target);
    fclose(log);
    answer(to, target);
    fclose(to);
    fclose(from);
  }
  return unused;
}

static pthread_t server;

static void start_server(void) {
  sandbox_enter();
  struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof place;
  listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  cr_assert(bind(listener, (struct sockaddr *)&place, size) == 0 && listen(listener, 8) == 0 &&
            getsockname(listener, (struct sockaddr *)&place, &size) == 0);
  address = formatted("127.0.0.1:%d", ntohs(place.sin_port));
  const char *const variables[] = {"http_proxy", "all_proxy", "ALL_PROXY",
                                   "no_proxy",   "NO_PROXY",  "XDG_DATA_HOME"};
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) unsetenv(variables[i]);
  setenv("HOME", "home", 1);
  setenv("TFCC_MIRROR", formatted("http://%s/good", address), 1);
  must_run("mkdir -p site/mnist && cd site && for name in train-images-idx3 train-labels-idx1 "
           "t10k-images-idx3 t10k-labels-idx1; do echo $name | gzip >mnist/$name-ubyte.gz; done && "
           "sha256sum mnist/* >../sums");
  cr_assert(pthread_create(&server, NULL, serve, NULL) == 0);
}

static void stop_server(void) {
  shutdown(listener, SHUT_RDWR);
  if (server) pthread_join(server, NULL);
  sandbox_leave();
}

TestSuite(fetch, .init = start_server, .fini = stop_server, .timeout = 600);

Test(fetch, only_what_is_missing_or_damaged) {
  assert_contains(must_run("tfcc fetch mnist --checksums sums"),
                  "is in home/.local/share/tfcc/mnist\n");
  must_run("rm requests && echo >home/.local/share/tfcc/mnist/t10k-labels-idx1-ubyte.gz");
  must_run("tfcc fetch mnist --checksums sums && diff -r -x '*~' site home/.local/share/tfcc");
  cr_assert_str_eq(must_run("cat home/.local/share/tfcc/mnist/*~"), "\n");
  cr_assert_str_eq(read_whole("requests", NULL), "/good/mnist/t10k-labels-idx1-ubyte.gz\n");
}

Test(fetch, through_redirections_and_proxies) {
  must_run("tfcc fetch mnist --checksums sums -o a --mirror http://%s/moved/ && diff -r site a",
           address);
  must_run("rm requests && tfcc fetch mnist --checksums sums -o b --proxy %s", address);
  must_run("http_proxy=%s tfcc fetch mnist --checksums sums -o c && diff -r site c", address);
  cr_assert_str_eq(must_run("grep -c ^http://%s/good/mnist/ requests", address), "8\n");
}

Test(fetch, a_failure_saves_nothing) {
  const char *const cases[][2] = {
      {"cut", "bytes"}, {"huge", "larger than the limit"}, {"portal", "it is an HTML page"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    Outcome outcome =
        run_command("tfcc fetch mnist --checksums sums -o d --mirror http://me:secret@%s/%s",
                    address, cases[i][0]);
    assert_failure(outcome, 1, cases[i][1]);
    cr_assert(!strstr(outcome.err, "secret"));
  }
  assert_failure(run_command("tfcc fetch mnist -o d"), 1,
                 "train-images-idx3-ubyte.gz: its checksum is wrong");
  must_run("rm site/mnist/t10k-labels*");
  assert_failure(run_command("tfcc fetch mnist --checksums sums -o d"), 1, "404");
  cr_assert_str_eq(must_run("ls -A d"), "");
  assert_failure(run_command("tfcc fetch mnist -o sums"), 1, "cannot create the folder sums/mnist");
  assert_failure(run_command("tfcc fetch fashion-mnist"), 2, "did you mean fashion_mnist?");
}

Test(fetch, the_real_files_pass_the_built_in_checksums) {
  if (!path_exists("/usr/share/datasets/fashion-mnist")) cr_skip_test("there is no Fashion-MNIST");
  must_run("ln -s /usr/share/datasets/fashion-mnist site/fashion_mnist");
  must_run("tfcc fetch fashion_mnist -o d && diff -r site/fashion_mnist d/fashion_mnist");
}
