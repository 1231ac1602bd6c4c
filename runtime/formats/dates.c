#include "runtime/formats/dates.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

typedef struct {
  int year, month, day; // the last two from 1
  double second;        // of that day
  Zone zone;
} Civil;

// ---- Calendars ----

const char *calendar_name(Calendar calendar) {
  static const char *const NAMES[] = {"proleptic_gregorian", "noleap", "all_leap", "360_day"};
  return NAMES[calendar];
}

static bool is_leap(Calendar calendar, int year) {
  if (calendar != CALENDAR_GREGORIAN) return calendar == CALENDAR_366;
  return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static int days_in_month(Calendar calendar, int year, int month) {
  static const int DAYS[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  return calendar == CALENDAR_360 ? 30 : DAYS[month - 1] + (month == 2 && is_leap(calendar, year));
}

static double days_before_year(Calendar calendar, int year) {
  static const double LENGTHS[] = {365, 365, 366, 360};
  double days = (year - 1970) * LENGTHS[calendar], past = year - 1;
  if (calendar != CALENDAR_GREGORIAN) return days;
  return days + floor(past / 4) - floor(past / 100) + floor(past / 400) - 477; // those before 1970
}

static double time_of(Calendar calendar, Civil date) {
  double days = days_before_year(calendar, date.year) + date.day - 1;
  for (int month = 1; month < date.month; month++)
    days += days_in_month(calendar, date.year, month);
  return days * DAY_SECONDS + date.second;
}

static Civil civil_of(Calendar calendar, double time) {
  double days = floor(time / DAY_SECONDS);
  Civil date = {1970 + (int)floor(days / (days < 0 ? 360 : 366)), 1, 1, time - days * DAY_SECONDS,
                ZONE_NONE};
  while (days_before_year(calendar, date.year + 1) <= days) date.year++;
  date.day += (int)(days - days_before_year(calendar, date.year));
  while (date.day > days_in_month(calendar, date.year, date.month))
    date.day -= days_in_month(calendar, date.year, date.month++);
  return date;
}

static bool exists(Calendar calendar, Civil date) {
  return date.month >= 1 && date.month <= 12 && date.day >= 1 &&
         date.day <= days_in_month(calendar, date.year, date.month);
}

double time_in_gregorian(Calendar calendar, double time) {
  return calendar == CALENDAR_GREGORIAN ? time
                                        : time_of(CALENDAR_GREGORIAN, civil_of(calendar, time));
}

double time_after(Calendar calendar, double time, double step, int64_t steps) {
  double days = step / DAY_SECONDS, months = round(days / 30.4),
         plain = time + step * (double)steps;
  bool is_monthly =
      months >= 1 && fabs(days - 30.4 * months) < (months == 1 ? 1 : 2) && days != 364;
  if (!is_monthly || calendar == CALENDAR_360 || !is_date(plain)) return plain;
  Civil date = civil_of(calendar, time);
  bool is_last_day = date.day == days_in_month(calendar, date.year, date.month);
  int month = date.month - 1 + (int)(months * (double)steps);
  date.year += month / 12;
  date.month = month % 12 + 1;
  int length = days_in_month(calendar, date.year, date.month);
  if (is_last_day || date.day > length) date.day = length;
  return time_of(calendar, date);
}

DateText date_text(Calendar calendar, double time, bool with_clock) {
  DateText result = {""};
  if (!is_date(time)) return result;
  Civil date = civil_of(calendar, round(time * 1e3) / 1e3);
  int minute = (int)(date.second / 60);
  double second = date.second - 60 * minute;
  int length =
      snprintf(result.text, sizeof result.text, "%04d-%02d-%02d", date.year, date.month, date.day);
  if (with_clock)
    snprintf(result.text + length, sizeof result.text - (size_t)length,
             second == floor(second) ? " %02d:%02d:%02.0f" : " %02d:%02d:%06.3f", minute / 60,
             minute % 60, second);
  return result;
}

// ---- Reading ----

static bool take_digits(const char **text, int least, int most, int *number) {
  int count = 0;
  for (*number = 0; count < most && isdigit((unsigned char)**text); count++)
    *number = *number * 10 + *(*text)++ - '0';
  return count >= least;
}

static bool take_one_of(const char **text, const char *bytes) {
  bool is_there = **text && strchr(bytes, **text);
  *text += is_there;
  return is_there;
}

static bool take_clock(const char **text, double *seconds) {
  int hour = 0, minute = 0, second = 0, digit = 0;
  if (!take_digits(text, 1, 2, &hour) ||
      (take_one_of(text, ":") && !take_digits(text, 1, 2, &minute)) ||
      (take_one_of(text, ":") && !take_digits(text, 1, 2, &second)))
    return false;
  *seconds = 3600 * hour + 60 * minute + second;
  double place = take_one_of(text, ".") ? 1 : 0;
  while (place > 0 && take_digits(text, 1, 1, &digit)) *seconds += digit * (place /= 10);
  return minute < 60 && second <= 60 && *seconds <= DAY_SECONDS + 1;
}

// "Z", "UTC", "+01:00", "-0600" or nothing, up to the end.
static bool take_zone(const char *text, Civil *date) {
  text += strspn(text, " ");
  if (*text) date->zone = ZONE_UTC;
  if (!*text || !strcmp(text, "Z") || !strcmp(text, "UTC") || !strcmp(text, "GMT")) return true;
  int sign = *text == '-' ? -1 : 1, hours = 0, minutes = 0;
  if (!take_one_of(&text, "+-") || !take_digits(&text, 1, 2, &hours)) return false;
  take_one_of(&text, ":");
  take_digits(&text, 0, 2, &minutes);
  date->second -= sign * (3600 * hours + 60 * minutes);
  if (hours || minutes) date->zone = ZONE_OFFSET;
  return !*text;
}

// CF's origins may have a short year, as in "1-1-1 0:0:0".
static bool read_iso(const char *text, bool is_origin, Civil *date) {
  *date = (Civil){.day = 1};
  if (!take_digits(&text, is_origin ? 1 : 4, 4, &date->year) || !take_one_of(&text, "-") ||
      !take_digits(&text, 1, 2, &date->month))
    return false;
  if (!*text) return true;
  if (!take_one_of(&text, "-") || !take_digits(&text, 1, 2, &date->day)) return false;
  const char *clock = text + strspn(text, "T ");
  if (clock == text || !isdigit((unsigned char)*clock)) return take_zone(text, date);
  return take_clock(&clock, &date->second) && take_zone(clock, date);
}

static bool read_formatted(const char *text, const char *format, Civil *date) {
  struct tm parts = {.tm_year = 70, .tm_mday = 1};
  const char *end = strptime(text, format, &parts);
  *date =
      (Civil){parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday,
              (double)(3600L * parts.tm_hour + 60L * parts.tm_min + parts.tm_sec - parts.tm_gmtoff),
              parts.tm_gmtoff        ? ZONE_OFFSET
              : strstr(format, "%z") ? ZONE_UTC
                                     : ZONE_NONE};
  return end && !*end && date->year >= 100; // %Y would take the 04 of 2004 for the year 4
}

bool date_read_zoned(const char *text, const char *format, Calendar calendar, double *time,
                     Zone *zone) {
  Civil date;
  if (!(format ? read_formatted(text, format, &date) : read_iso(text, false, &date)) ||
      date.year > 9999 || !exists(calendar, date))
    return false;
  *time = time_of(calendar, date);
  if (date.zone > *zone) *zone = date.zone;
  return true;
}

bool date_read(const char *text, const char *format, Calendar calendar, double *time) {
  return date_read_zoned(text, format, calendar, time, &(Zone){ZONE_NONE});
}

const char *date_usual_format(int index) {
#define WITH_CLOCKS(day)                                                                           \
  day, day " %H:%M", day " %H:%M:%S", day " %H.%M.%S", day " %I:%M %p", day " %I:%M:%S %p"
  static const char *const FORMATS[] = {WITH_CLOCKS("%d/%m/%Y"),
                                        WITH_CLOCKS("%m/%d/%Y"),
                                        WITH_CLOCKS("%d.%m.%Y"),
                                        WITH_CLOCKS("%d-%m-%Y"),
                                        WITH_CLOCKS("%m-%d-%Y"),
                                        WITH_CLOCKS("%Y/%m/%d"),
                                        WITH_CLOCKS("%d/%m/%y"),
                                        WITH_CLOCKS("%m/%d/%y"),
                                        WITH_CLOCKS("%d.%m.%y"),
                                        WITH_CLOCKS("%d %b %Y"),
                                        WITH_CLOCKS("%d-%b-%Y"),
                                        WITH_CLOCKS("%d-%b-%y"),
                                        WITH_CLOCKS("%b %d, %Y"),
                                        "%Y%m%d",
                                        "%b %Y",
                                        "%Y",
                                        NULL};
  return FORMATS[index];
}

static double unit_named(const char *word) {
  static const struct {
    const char *name;
    double seconds;
  } UNITS[] = {{"days", DAY_SECONDS}, {"hours", 3600},        {"hrs", 3600}, {"minutes", 60},
               {"mins", 60},          {"seconds", 1},         {"secs", 1},   {"milliseconds", 1e-3},
               {"ms", 1e-3},          {"microseconds", 1e-6}, {"us", 1e-6},  {"nanoseconds", 1e-9},
               {"ns", 1e-9}};
  for (size_t i = 0; i < sizeof UNITS / sizeof *UNITS; i++) // "d" and "day" begin "days"
    if (strncasecmp(UNITS[i].name, word, strlen(word)) == 0) return UNITS[i].seconds;
  return 0;
}

TimeUnits time_units_read(const char *units, const char *calendar) {
  TimeUnits result = {0};
  if (!strcasecmp(calendar, "noleap") || !strcasecmp(calendar, "365_day"))
    result.calendar = CALENDAR_365;
  if (!strcasecmp(calendar, "all_leap") || !strcasecmp(calendar, "366_day"))
    result.calendar = CALENDAR_366;
  if (!strcasecmp(calendar, "360_day")) result.calendar = CALENDAR_360;
  char word[16] = "";
  int start = 0;
  Civil origin;
  if (sscanf(units, " %15s since %n", word, &start) != 1 || !start ||
      !read_iso(units + start, true, &origin) || !exists(result.calendar, origin))
    return result;
  result.unit = unit_named(word);
  result.origin = time_of(result.calendar, origin);
  // CF's standard calendar is the Julian one until 1582, which has a leap day in every century.
  bool is_early = origin.year * 10000 + origin.month * 100 + origin.day < 15821015;
  if (result.calendar == CALENDAR_GREGORIAN &&
      strcasecmp(calendar, calendar_name(result.calendar)) != 0 &&
      (is_early || !strcasecmp(calendar, "julian"))) {
    double year = origin.year - (origin.month < 3);
    result.origin += (floor(year / 100) - floor(year / 400) - 2) * DAY_SECONDS;
  }
  return result;
}
