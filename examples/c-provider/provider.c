/* A provider in plain C that needs provider.h and nothing else:
 *
 *   cc -shared -fPIC -I PREFIX/include provider.c -o folders.so
 *
 * A node is a folder, DIRECTORY/ADDRESS, which holds its tags and its home. Its id is its loopback
 * address. Replies are written to a memory stream, and dropped in favour of an error on failure. */
#define _GNU_SOURCE
#include <clusterhost/provider.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "json.h"

CLUSTERHOST_MANIFEST("folders", "1.0.0", "folders");

typedef struct {
  char id[16];
  char tags[8192]; /* A JSON object. */
} node;

/* One call's view of the nodes. The folder that holds them is locked for the call. */
typedef struct {
  char path[PATH_MAX];
  DIR* folder;
  FILE* out;
  int error; /* The first errno that spoiled the call. */
} store;

typedef struct {
  char text[PATH_MAX + 32];
} path;

static path node_path(const store* s, const char* id, const char* name) {
  path result;
  snprintf(result.text, sizeof result.text, "%s/%.15s/%.15s", s->path, id, name);
  return result;
}

static bool fail(store* s, int error) {
  if (!s->error) s->error = error;
  return false;
}

/* False if there is no such node. Any other failure fails the call, so no listing is partial. */
static bool load(store* s, const char* id, node* n) {
  const size_t length = strlen(id);
  if (length >= sizeof n->id || *id != '1' || strspn(id, "0123456789.") != length) return false;
  FILE* file = fopen(node_path(s, id, "tags").text, "re");
  if (!file) return errno == ENOENT || errno == ENOTDIR ? false : fail(s, errno);
  memcpy(n->id, id, length + 1);
  const bool whole = fgets(n->tags, sizeof n->tags, file) && strchr(n->tags, '\n');
  fclose(file);
  return whole || fail(s, EIO);
}

static bool load_named(store* s, json id, node* n) {
  char text[64];
  return json_string(id, text, sizeof text) && load(s, text, n);
}

static bool load_next(store* s, json filter, node* n) {
  for (const struct dirent* entry; (entry = readdir(s->folder));) {
    bool matches = load(s, entry->d_name, n);
    JSON_EACH_KEY(key, filter) {
      matches = matches && json_equal(json_find(json_at(n->tags), key), json_next(key));
    }
    if (matches) return true;
  }
  return false;
}

/* Stores `tags`, and those of `old` that it does not replace. */
static bool save(store* s, const char* id, json old, json tags) {
  const path draft = node_path(s, id, "tags.new");
  FILE* file = fopen(draft.text, "we");
  if (!file) return fail(s, errno);
  int size = fprintf(file, "%.*s", tags.size - 1, tags.text);
  JSON_EACH_KEY(key, old) {
    if (json_find(tags, key).text) continue;
    size += fprintf(file, "%s%.*s:%.*s", size > 1 ? "," : "", JSON_TEXT(key),
                    JSON_TEXT(json_next(key)));
  }
  size += fprintf(file, "}\n");
  if (fclose(file) != 0) return fail(s, errno);
  if (size >= (int)sizeof((node*)NULL)->tags) return fail(s, E2BIG);
  return rename(draft.text, node_path(s, id, "tags").text) == 0 || fail(s, errno);
}

static bool create(store* s, json tags, node* n) {
  for (;;) {
    unsigned char bytes[3];
    if (getentropy(bytes, sizeof bytes) != 0) return fail(s, errno);
    snprintf(n->id, sizeof n->id, "127.%d.%d.%d", 1 + bytes[0] % 254, bytes[1], 1 + bytes[2] % 254);
    if (mkdir(node_path(s, n->id, "").text, 0700) == 0) break;
    if (errno != EEXIST) return fail(s, errno);
  }
  if (mkdir(node_path(s, n->id, "home").text, 0700) != 0) return fail(s, errno);
  return save(s, n->id, (json){0}, tags);
}

/* A node's processes have this hash of its path as their limit on file locks, which Linux hands
 * down to every child and does not enforce. */
static unsigned long long mark(const store* s, const node* n) {
  const path folder = node_path(s, n->id, "");
  unsigned long long hash = 14695981039346656037ULL;
  for (const char* c = folder.text; *c; ++c) hash = (hash ^ (unsigned char)*c) * 1099511628211ULL;
  return hash >> 2 | 1ULL << 61;
}

/* Returns the sum of the ids killed, which stays the same once no new process appears. */
static long kill_marked(store* s, unsigned long long wanted) {
  DIR* processes = opendir("/proc");
  if (!processes) return fail(s, errno);
  long sum = 0;
  for (const struct dirent* entry; (entry = readdir(processes));) {
    const int pid = atoi(entry->d_name);
    if (pid <= 0 || pid == getpid()) continue;
    char line[128];
    snprintf(line, sizeof line, "/proc/%d/limits", pid);
    FILE* limits = fopen(line, "re");
    if (!limits) continue;
    while (fgets(line, sizeof line, limits)) {
      unsigned long long limit = 0;
      if (sscanf(line, "Max file locks %llu", &limit) != 1 || limit != wanted) continue;
      if (kill(pid, SIGKILL) == 0) sum += pid;
    }
    fclose(limits);
  }
  closedir(processes);
  return sum;
}

static int remove_entry(const char* name, const struct stat* status, int kind, struct FTW* walk) {
  (void)status, (void)kind, (void)walk;
  return remove(name);
}

static bool remove_tree(store* s, path tree) {
  const int flags = FTW_DEPTH | FTW_PHYS | FTW_MOUNT;
  return nftw(tree.text, remove_entry, 16, flags) == 0 || errno == ENOENT || fail(s, errno);
}

static void list_nodes(store* s, json request) {
  fputs("{\"nodes\":[", s->out);
  node n;
  for (int i = 0; load_next(s, JSON_GET(request, "filter"), &n); ++i) {
    fprintf(s->out, "%s{\"id\":\"%s\",\"state\":\"running\",\"internal_ip\":\"%s\",\"tags\":%s}",
            i ? "," : "", n.id, n.id, n.tags);
  }
  fputs("]}", s->out);
}

static void launch_nodes(store* s, json request) {
  const json tags = JSON_GET(request, "tags");
  const int count = atoi(JSON_GET(request, "count").text);
  int made = 0;
  node n;
  fputs("{\"nodes\":[", s->out);
  /* The token is one of the tags, so a repeated request finds what it made before. */
  while (load_next(s, (json){0}, &n)) {
    if (json_equal(JSON_GET(json_at(n.tags), "ray-launch-request"), JSON_GET(request, "token"))) {
      fprintf(s->out, "%s{\"id\":\"%s\"}", made++ ? "," : "", n.id);
    }
  }
  while (made < count && !s->error && create(s, tags, &n)) {
    fprintf(s->out, "%s{\"id\":\"%s\"}", made++ ? "," : "", n.id);
  }
  fputs("]}", s->out);
}

static void set_tags(store* s, json request) {
  int failures = 0;
  fputs("{\"failures\":{", s->out);
  JSON_EACH_ITEM(change, JSON_GET(request, "changes")) {
    node n;
    if (load_named(s, JSON_GET(change, "id"), &n)) {
      save(s, n.id, json_at(n.tags), JSON_GET(change, "tags"));
    } else {
      fprintf(s->out, "%s%.*s:{\"code\":\"not_found\",\"message\":\"there is no such node\"}",
              failures++ ? "," : "", JSON_TEXT(JSON_GET(change, "id")));
    }
  }
  fputs("}}", s->out);
}

/* A head may ask for its own end. So the work is done by a process that outlives this one. */
static void destroy(store* s, const node* n) {
  const pid_t wiper = fork();
  if (wiper == 0) {
    setsid();
    for (long before = 0, now; (now = kill_marked(s, mark(s, n))) != before;) before = now;
    /* The tags go last, so that a failure leaves a node that can be terminated again. */
    if (remove_tree(s, node_path(s, n->id, "home"))) remove_tree(s, node_path(s, n->id, ""));
    _exit(s->error);
  }
  int status = 0;
  if (wiper < 0 || waitpid(wiper, &status, 0) < 0) fail(s, errno);
  if (status != 0) fail(s, WIFEXITED(status) ? WEXITSTATUS(status) : EINTR);
}

static void terminate_nodes(store* s, json request) {
  JSON_EACH_ITEM(id, JSON_GET(request, "ids")) {
    node n;
    if (load_named(s, id, &n)) destroy(s, &n); /* One that is already gone is a success. */
  }
  fputs("{\"failures\":{}}", s->out);
}

static void connect_nodes(store* s, json request) {
  int count = 0;
  fputs("{\"access\":{", s->out);
  JSON_EACH_ITEM(wanted, JSON_GET(request, "nodes")) {
    node n;
    if (!load_named(s, JSON_GET(wanted, "id"), &n)) continue;
    fprintf(s->out,
            "%s\"%s\":{\"argv\":[\"prlimit\",\"--locks=%llu:\",\"env\",\"HOME=", count++ ? "," : "",
            n.id, mark(s, &n));
    json_escape(s->out, node_path(s, n.id, "home").text);
    fputs("\",\"FOLDERS_DIRECTORY=", s->out);
    json_escape(s->out, s->path);
    fputs("\"]}", s->out);
  }
  fputs("}}", s->out);
}

static void reply_text(const clusterhost_reply* reply, const char* text) {
  reply->write(reply->context, text, strlen(text));
}

/* The message must need no escaping. */
static void reply_error(const clusterhost_reply* reply, const char* code, const char* message,
                        const char* cause) {
  char text[256];
  snprintf(text, sizeof text, "{\"error\":{\"code\":\"%s\",\"message\":\"%s%s\"}}", code, message,
           cause);
  reply_text(reply, text);
}

/* On a node, the variable tells a clusterhost that runs there where the other nodes are. */
static bool choose_directory(json cluster, char to[PATH_MAX]) {
  const char* inherited = getenv("FOLDERS_DIRECTORY");
  const char* home = getenv("HOME");
  const json given = JSON_GET(JSON_GET(cluster, "provider"), "directory");
  if (inherited) return snprintf(to, PATH_MAX, "%s", inherited) < PATH_MAX;
  if (given.text) return json_string(given, to, PATH_MAX) && *to == '/';
  return home && snprintf(to, PATH_MAX, "%s/.folders-nodes", home) < PATH_MAX;
}

static void run(void (*method)(store*, json), json cluster, json request,
                const clusterhost_reply* reply) {
  store s = {0};
  if (!choose_directory(cluster, s.path)) {
    reply_error(reply, "invalid", "provider.directory is not an absolute path", "");
    return;
  }
  char* text = NULL;
  size_t size = 0;
  if ((mkdir(s.path, 0700) == 0 || errno == EEXIST) && (s.folder = opendir(s.path)) &&
      flock(dirfd(s.folder), LOCK_EX) == 0 && (s.out = open_memstream(&text, &size))) {
    method(&s, request);
    if (fclose(s.out) != 0) fail(&s, errno);
  } else {
    fail(&s, errno);
  }
  if (s.folder) closedir(s.folder);
  if (s.error) {
    reply_error(reply, s.error == ENOTEMPTY ? "unavailable" : "invalid",
                "cannot use provider.directory: ", strerror(s.error));
  } else {
    reply->write(reply->context, text, size);
  }
  free(text);
}

/* The instance is a copy of the request to open, which is valid only during this call. */
static void* open_provider(const clusterhost_host* host, const char* request,
                           const clusterhost_reply* reply) {
  (void)host;
  char* cluster = strdup(request);
  if (cluster) {
    reply_text(reply, "{}");
  } else {
    reply_error(reply, "unavailable", "out of memory", "");
  }
  return cluster;
}

static void call_provider(void* cluster, const char* name, const char* request,
                          const clusterhost_reply* reply) {
  static const struct {
    const char* name;
    void (*method)(store*, json);
  } methods[] = {{"list", list_nodes},
                 {"launch", launch_nodes},
                 {"set_tags", set_tags},
                 {"terminate", terminate_nodes},
                 {"connect", connect_nodes}};
  for (size_t i = 0; i < sizeof methods / sizeof *methods; ++i) {
    if (strcmp(name, methods[i].name) == 0) {
      run(methods[i].method, json_at(cluster), json_at(request), reply);
      return;
    }
  }
  if (strcmp(name, "describe") == 0) {
    reply_text(reply,
               "{\"capabilities\":{\"connect\":true,\"shares_computer\":true},\"config_keys\":[{"
               "\"name\":\"directory\","
               "\"description\":\"Where the nodes are kept (default: ~/.folders-nodes)\"}]}");
  } else {
    reply_error(reply, "unsupported", "this provider has no such method", "");
  }
}

const clusterhost_provider* clusterhost_provider_v1(void) {
  static const clusterhost_provider table = {sizeof table, open_provider, call_provider, free};
  return &table;
}
