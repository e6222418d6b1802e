/* Just enough JSON to read clusterhost's requests, which are always well formed. Values are spans
 * of the request's text. The host writes equal strings alike, so they compare without decoding. */
#ifndef JSON_H
#define JSON_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  const char* text; /* NULL for a value that is absent. */
  int size;
} json;

/* The arguments of "%.*s". */
#define JSON_TEXT(value) (value).size, (value).text

/* The value that starts at or after `at`. It is absent at the end of an array or an object. */
static json json_at(const char* at) {
  at += strspn(at, " \t\r\n,:");
  if (*at == '\0' || *at == ']' || *at == '}') return (json){0};
  if (!strchr("\"[{", *at)) return (json){at, (int)strcspn(at, " \t\r\n,]}")};
  const char* end = at;
  int depth = 0;
  bool quoted = false;
  do {
    if (*end == '\\') {
      ++end;
    } else if (*end == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      depth += (*end == '[' || *end == '{') - (*end == ']' || *end == '}');
    }
  } while (*end && *++end && (quoted || depth > 0));
  return (json){at, (int)(end - at)};
}

/* An array's items, or an object's keys and values in turn. */
static json json_first(json container) {
  return container.text && strchr("[{", *container.text) ? json_at(container.text + 1) : (json){0};
}

static json json_next(json item) { return item.text ? json_at(item.text + item.size) : item; }

#define JSON_EACH_ITEM(item, array) \
  for (json item = json_first(array); item.text; item = json_next(item))
#define JSON_EACH_KEY(key, object) \
  for (json key = json_first(object); key.text; key = json_next(json_next(key)))

static bool json_equal(json a, json b) {
  return a.text && b.text && a.size == b.size && memcmp(a.text, b.text, a.size) == 0;
}

static json json_find(json object, json wanted) {
  JSON_EACH_KEY(key, object) {
    if (json_equal(key, wanted)) return json_next(key);
  }
  return (json){0};
}

#define JSON_GET(object, name) json_find(object, json_at("\"" name "\""))

/* Copies a string. False if it is none, is too long, or holds a control character. */
static bool json_string(json value, char* to, int room) {
  if (!value.text || *value.text != '"' || value.size > room) return false;
  for (const char* at = value.text + 1; *at != '"'; *to++ = *at++) {
    if (*at == '\\' && !strchr("\"\\", *++at)) return false;
  }
  *to = '\0';
  return true;
}

/* Writes `text` as part of a string, without the quotes. */
static void json_escape(FILE* out, const char* text) {
  for (; *text; ++text) {
    const bool special = (unsigned char)*text < ' ' || *text == '"' || *text == '\\';
    fprintf(out, special ? "\\u%04x" : "%c", *text);
  }
}

#endif
