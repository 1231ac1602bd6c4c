#include "runtime/formats/content.h"

#include <ctype.h>
#include <strings.h>

#define MAGIC(text) text, sizeof(text) - 1

static const struct {
  const char *magic;
  size_t size;
  const char *hint;
} SIGNATURES[] = {
    {MAGIC("\x89HDF\r\n"),
     ": it is an HDF5 or NetCDF-4 file, which is read only as a whole file of its own, not packed"},
    {MAGIC("CDF\x01"), ": it is classic NetCDF, which programs read as it is, if it is not packed"},
    {MAGIC("CDF\x02"), ": it is classic NetCDF, which programs read as it is, if it is not packed"},
    {MAGIC("MATLAB "), ": it is a MATLAB file; save its arrays as npy or CSV"},
    {MAGIC("PK\x03\x04"), ": it is a zip archive, as .npz, .keras, .pt and .xlsx files are"},
    {MAGIC("\xd0\xcf\x11\xe0"), ": it is an Excel workbook; save the sheet as CSV"},
    {MAGIC("PAR1"), ": it is a Parquet file; save the table as CSV or npy"},
    {MAGIC("BZh9"), ": it is compressed with bzip2; run bunzip2 on it"},
    {MAGIC("\xfd\x37zXZ"), ": it is compressed with xz; run unxz on it"},
    {MAGIC("\x28\xb5\x2f\xfd"), ": it is compressed with zstd; run unzstd on it"},
    {MAGIC("\x1f\x8b\x08"), ": it was compressed twice; run gunzip on it"},
    {MAGIC("\x89PNG"), ": it is one PNG image; give a folder of them to --data"},
    {MAGIC("\xff\xd8\xff"), ": it is one JPEG image; give a folder of them to --data"},
    {MAGIC("\x7f\x45LF"), ": it is a program"},
    {MAGIC("\x93NUMPY"), ": it is an npy file"},
    {MAGIC("version https://git-lfs"), ": it is a Git LFS pointer; run `git lfs pull`"},
};

static bool is_web_page(Bytes file) {
  static const char *const OPENINGS[] = {"<!doctype", "<html", "<head", "<body", "<?xml", "<!--"};
  if (bytes_start_with(file, MAGIC("\xef\xbb\xbf"))) file = bytes_from(file, 3);
  while (file.size && isspace(file.data[0])) file = bytes_from(file, 1);
  for (size_t i = 0; i < sizeof OPENINGS / sizeof *OPENINGS; i++) {
    size_t length = strlen(OPENINGS[i]);
    if (file.size >= length && strncasecmp((const char *)file.data, OPENINGS[i], length) == 0)
      return true;
  }
  return false;
}

const char *content_hint(Bytes file) {
  if (file.size == 0) return ": it is empty";
  if (is_web_page(file))
    return ": it is an HTML page, as a failed download leaves; download the file again";
  for (size_t i = 0; i < sizeof SIGNATURES / sizeof *SIGNATURES; i++)
    if (bytes_start_with(file, SIGNATURES[i].magic, SIGNATURES[i].size)) return SIGNATURES[i].hint;
  return "";
}
