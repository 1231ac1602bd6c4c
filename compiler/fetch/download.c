#include "compiler/fetch/download.h"

#include "compiler/support/configuration.h"
#include "runtime/support/clock.h"
#include "runtime/support/on_demand.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <stdlib.h>
#include <unistd.h>

#define CURL_SYMBOLS(X)                                                                            \
  X(curl_easy_init)                                                                                \
  X(curl_easy_setopt) X(curl_easy_perform) X(curl_easy_strerror) X(curl_easy_cleanup)

static struct {
  CURL_SYMBOLS(SYMBOL_POINTER)
} curl;

enum { PATIENCE_SECONDS = 30, MOST_REDIRECTS = 10, BAR_WIDTH = 24 };

typedef struct {
  const char *label;
  HostBuffer *file;
  size_t filled;
  double shown_at;
} Download;

bool download_prepare(Error *error) {
  return open_on_demand((OnDemand){.path = TFCC_CURL_LIBRARY},
                        (const char *[]){CURL_SYMBOLS(SYMBOL_NAME) NULL}, &curl, error);
}

static size_t receive(const char *bytes, size_t size, size_t count, void *context) {
  Download *transfer = context;
  if (size * count > transfer->file->size - transfer->filled) return 0;
  memcpy(transfer->file->data + transfer->filled, bytes, size * count);
  transfer->filled += size * count;
  return size * count;
}

static int show_progress(void *context, curl_off_t total, curl_off_t done, curl_off_t to_send,
                         curl_off_t sent) {
  (void)to_send, (void)sent;
  Download *transfer = context;
  if (seconds_now() - transfer->shown_at < 0.1) return 0;
  transfer->shown_at = seconds_now();
  int filled = total > 0 && done <= total ? (int)(BAR_WIDTH * done / total) : 0;
  fprintf(stderr, "\r%s [%-*.*s] %.1f MB\033[K", transfer->label, BAR_WIDTH, filled,
          "========================", (double)done / 1e6);
  return 0;
}

static const char *remedy(CURLcode code) {
  switch (code) {
  case CURLE_COULDNT_RESOLVE_HOST:
  case CURLE_COULDNT_CONNECT:
  case CURLE_OPERATION_TIMEDOUT:
    return "; compute nodes often have no network, so try a login node, or set https_proxy";
  case CURLE_PEER_FAILED_VERIFICATION: return "; CURL_CA_BUNDLE may name the site's certificates";
  default: return "";
  }
}

static void configure(CURL *easy, const char *proxy, Download *transfer) {
  const char *certificates = getenv("CURL_CA_BUNDLE");
  if (!certificates) certificates = getenv("SSL_CERT_FILE");
  if (certificates) curl.curl_easy_setopt(easy, CURLOPT_CAINFO, certificates);
  if (proxy) curl.curl_easy_setopt(easy, CURLOPT_PROXY, proxy);
  curl.curl_easy_setopt(easy, CURLOPT_USERAGENT, "tfcc/" TFCC_VERSION);
  curl.curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
  curl.curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
  curl.curl_easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
  curl.curl_easy_setopt(easy, CURLOPT_MAXFILESIZE, (long)DOWNLOAD_MAX_BYTES);
  curl.curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)PATIENCE_SECONDS);
  curl.curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)PATIENCE_SECONDS);
  curl.curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl.curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
  curl.curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
  // Before 7.32, libcurl lacks this option and would print a meter of its own.
  bool has_bar = curl.curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, show_progress) == CURLE_OK;
  curl.curl_easy_setopt(easy, CURLOPT_XFERINFODATA, transfer);
  curl.curl_easy_setopt(easy, CURLOPT_NOPROGRESS, (long)!(has_bar && isatty(STDERR_FILENO)));
}

bool download(const char *url, const char *proxy, const char *label, HostBuffer *file,
              Error *error) {
  if (!buffer_allocate(file, DOWNLOAD_MAX_BYTES, label, error)) return false; // touched as it fills
  Download transfer = {.label = label, .file = file};
  char detail[CURL_ERROR_SIZE] = "";
  CURLcode code = CURLE_FAILED_INIT;
  CURL *easy = curl.curl_easy_init();
  if (easy) {
    configure(easy, proxy, &transfer);
    curl.curl_easy_setopt(easy, CURLOPT_URL, url);
    curl.curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, detail);
    code = curl.curl_easy_perform(easy);
    curl.curl_easy_cleanup(easy);
  }
  if (transfer.shown_at > 0) fputs("\r\033[K", stderr);
  file->size = transfer.filled;
  if (code == CURLE_OK) return true;
  buffer_free(file);
  if (code == CURLE_WRITE_ERROR || code == CURLE_FILESIZE_EXCEEDED)
    return FAIL(error, "it is larger than the limit of %d MiB", DOWNLOAD_MAX_BYTES >> 20);
  return FAIL(error, "%s%s", *detail ? detail : curl.curl_easy_strerror(code), remedy(code));
}
