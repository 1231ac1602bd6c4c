// Dates and times. A time counts the seconds since 1970 began, in UTC and in its own calendar.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { DAY_SECONDS = 86400 };

// Climate models also run on years of one length.
typedef enum { CALENDAR_GREGORIAN, CALENDAR_365, CALENDAR_366, CALENDAR_360 } Calendar;
const char *calendar_name(Calendar calendar); // as CF has it

// The years 0 to 9999 and a little more. False for NaN.
static inline bool is_date(double time) {
  return time > -1e11 && time < 3e11;
}

// The whole text, in that format of strptime, or without one as ISO 8601 has it.
bool date_read(const char *text, const char *format, Calendar calendar, double *time);

// What a date says of its time zone.
typedef enum { ZONE_NONE, ZONE_UTC, ZONE_OFFSET } Zone;
// The same, and raises `zone` to the date's.
bool date_read_zoned(const char *text, const char *format, Calendar calendar, double *time,
                     Zone *zone);

// Formats to offer for dates that are not ISO's. NULL past the last.
const char *date_usual_format(int index);

// How the numbers of an array are times: time = origin + number * unit.
typedef struct {
  double unit, origin; // the first is 0 if they are none
  Calendar calendar;
} TimeUnits;

// From CF's attributes, such as "hours since 1900-01-01" and "noleap". The second may be empty.
TimeUnits time_units_read(const char *units, const char *calendar);

typedef struct {
  char text[40];
} DateText;

// "1990-01-31", or with the clock "1990-01-31 18:00:00".
DateText date_text(Calendar calendar, double time, bool with_clock);
// The same date in the Gregorian calendar. A 30 February runs over into March.
double time_in_gregorian(Calendar calendar, double time);
// So many steps later. A step of about a month, a quarter or a year goes by the calendar.
double time_after(Calendar calendar, double time, double step, int64_t steps);
