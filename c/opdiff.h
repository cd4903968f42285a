/* Serve a kernel to opdiff from C99, C++, CUDA or AscendC host code, on a POSIX system.
 *
 *   opdiff *od = opdiff_open("add");
 *   while (opdiff_next(od)) {
 *     opdiff_tensor *x = opdiff_input(od, "x"), *y = opdiff_input(od, "y");
 *     add(opdiff_output(od, "out", x->dtype, x->rank, x->shape)->data, x->data, y->data, x->count);
 *   }
 *
 * Then run `opdiff check -- ./kernel`. Every tensor lies between poisoned margins, and it is a
 * fault to change one, or an input. A misuse, a malformed request or a failed device hook ends
 * the process with a message. Use it from one thread. Names with opdiff__ are private. */
#ifndef OPDIFF_H
#define OPDIFF_H

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define OPDIFF_MARGIN 16384  /* bytes on each side of a tensor; a multiple of the alignment */
#define OPDIFF_ALIGNMENT 512 /* of a tensor's data */
#define OPDIFF_MAX_RANK 8
#define OPDIFF__PRINTF(at) __attribute__((format(printf, at, at + 1)))

typedef enum {
  OPDIFF_F16, OPDIFF_BF16, OPDIFF_F32, OPDIFF_F64, OPDIFF_BOOL, OPDIFF_U8, OPDIFF_I8,
  OPDIFF_U16, OPDIFF_I16, OPDIFF_U32, OPDIFF_I32, OPDIFF_U64, OPDIFF_I64, OPDIFF_F8_E4M3, OPDIFF_F8_E5M2
} opdiff_dtype;

/* Valid until the next opdiff_next. It is row-major, unless it is an input of a kernel that declares strides. */
typedef struct {
  opdiff_dtype dtype;
  int rank;
  int64_t shape[OPDIFF_MAX_RANK], count; /* count is the number of elements */
  size_t bytes;
  void *data;       /* for the kernel: in device memory, if there is a device */
  const void *host; /* for the launcher: the contents before the call, row-major and in host memory */
  int64_t strides[OPDIFF_MAX_RANK]; /* of data, in elements */
} opdiff_tensor;

/* Each hook gets the context first. Those that return an int return 0 on success. */
typedef struct {
  void *context;
  void *(*allocate)(void *context, size_t bytes);
  int (*release)(void *context, void *device);
  int (*upload)(void *context, void *device, const void *host, size_t bytes);
  int (*download)(void *context, void *host, const void *device, size_t bytes);
  int (*synchronize)(void *context); /* must also fail after a refused launch: see cudaGetLastError */
} opdiff_device;

/* ---- Private: buffers and text. The public functions are in the last two sections. ---- */

typedef struct opdiff__buffer {
  opdiff_tensor tensor; /* first, so that a tensor leads to its buffer */
  struct opdiff__buffer *next;
  char *name, *output; /* output is its name in the reply, if it is in it */
  int is_input, may_change, in_place;
  /* A block is a margin, the elements and a margin. A far tensor has one for each entry along an axis. */
  unsigned char *sent, *seen; /* the blocks, end to end: before and after the call */
  size_t blocks, length, apart, start; /* the last three are bytes: of a block, between two, and before the first element */
  int64_t packed[OPDIFF_MAX_RANK]; /* the strides within sent and seen */
  unsigned char *dense; /* a row-major copy, if it has a layout */
  unsigned char *allocation, *memory; /* the kernel's copy, and its aligned start */
  size_t mapped; /* the allocation's bytes, if it is from mmap */
} opdiff__buffer;

typedef struct { char *bytes; size_t length; } opdiff__text;
enum { OPDIFF__MAX_ENTRIES = 256, OPDIFF__MAX_DEPTH = 32 };

typedef struct {
  int requests, replies, greeted, strided;
  opdiff_device device;
  opdiff__text hello, in_place, overwrites; /* the lists have a comma on each side of an item */
  char *request, *keys[OPDIFF__MAX_ENTRIES], *values[OPDIFF__MAX_ENTRIES];
  int entries;
  opdiff__buffer *first, *last;
  unsigned buffers;
  const char *status; /* NULL while the call is going well */
  char message[1024];
  int64_t started, elapsed; /* -1 while unset */
} opdiff;

__attribute__((noreturn)) OPDIFF__PRINTF(1) static inline void opdiff__die(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("opdiff.h: ", stderr), vfprintf(stderr, format, arguments), fputs("\n", stderr);
  va_end(arguments);
  exit(2);
}

static inline void *opdiff__resize(void *memory, size_t bytes) {
  memory = realloc(memory, bytes ? bytes : 1);
  if (!memory) opdiff__die("no memory for %zu bytes", bytes);
  return memory;
}

static inline char *opdiff__copy(const char *text) {
  return strcpy((char *)opdiff__resize(NULL, strlen(text) + 1), text);
}

OPDIFF__PRINTF(2) static inline void opdiff__append(opdiff__text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  if (length < 0) opdiff__die("cannot format %s", format);
  text->bytes = (char *)opdiff__resize(text->bytes, text->length + (size_t)length + 1);
  va_start(arguments, format);
  vsnprintf(text->bytes + text->length, (size_t)length + 1, format, arguments);
  va_end(arguments);
  text->length += (size_t)length;
}

/* Appends a JSON string. opdiff itself replaces bytes that are not UTF-8. */
static inline void opdiff__quote(opdiff__text *text, const char *before, const char *string) {
  opdiff__append(text, "%s\"", before);
  for (; *string; string++) {
    unsigned char c = (unsigned char)*string;
    opdiff__append(text, c < ' ' || c == '"' || c == '\\' ? "\\u%04x" : "%c", c);
  }
  opdiff__append(text, "\"");
}

typedef struct { const char *name; size_t size; uint64_t poison; } opdiff__type;

/* Floats are poisoned with signalling NaNs, whose bits even `*=` changes. */
static inline opdiff__type opdiff__type_of(int dtype) {
  const uint64_t a5 = 0xA5A5A5A5A5A5A5A5u;
  const opdiff__type types[] = {
      {"F16", 2, 0x7D50}, {"BF16", 2, 0x7FA0}, {"F32", 4, 0x7FA5A5A0}, {"F64", 8, 0x7FF5A5A5A5A5A5A0u},
      {"BOOL", 1, a5}, {"U8", 1, a5}, {"I8", 1, a5}, {"U16", 2, a5}, {"I16", 2, a5},
      {"U32", 4, a5}, {"I32", 4, a5}, {"U64", 8, a5}, {"I64", 8, a5}, {"F8_E4M3", 1, 0x7F}, {"F8_E5M2", 1, 0x7F}};
  if (dtype < 0 || dtype > OPDIFF_F8_E5M2) opdiff__die("%d is not an opdiff_dtype", dtype);
  return types[dtype];
}

static inline void opdiff__hook(const char *name, int status) {
  if (status) opdiff__die("the device's %s hook failed with %d", name, status);
}

static inline void opdiff__synchronize(opdiff *od) {
  if (od->device.allocate) opdiff__hook("synchronize", od->device.synchronize(od->device.context));
}

static inline opdiff_tensor opdiff__describe(const char *name, opdiff_dtype dtype, int rank, const int64_t *shape) {
  opdiff_tensor tensor;
  memset(&tensor, 0, sizeof tensor);
  if (rank < 0 || rank > OPDIFF_MAX_RANK) opdiff__die("%s has %d axes, want at most %d", name, rank, OPDIFF_MAX_RANK);
  tensor.dtype = dtype, tensor.rank = rank, tensor.count = 1;
  for (int axis = 0; axis < rank; axis++) {
    int64_t size = tensor.shape[axis] = shape[axis];
    if (size < 0 || (size && tensor.count > (int64_t)(SIZE_MAX / 32) / size)) opdiff__die("%s has a negative or huge size", name);
    tensor.count *= size;
  }
  for (int64_t axis = rank, step = 1; axis--; step *= shape[axis] ? shape[axis] : 1) tensor.strides[axis] = step;
  tensor.bytes = (size_t)tensor.count * opdiff__type_of(dtype).size;
  return tensor;
}

static inline const char *opdiff_text(opdiff *od, const char *key);

static inline const char *opdiff__about(opdiff *od, const char *name, const char *what) {
  char key[256];
  snprintf(key, sizeof key, "%s.%s", name, what);
  return opdiff_text(od, key);
}

/* Returns what follows an item's start in a declared list, or NULL. */
static inline const char *opdiff__listed(const opdiff__text *list, const char *name, char end) {
  char item[256];
  int length = snprintf(item, sizeof item, ",%s%c", name, end);
  const char *at = list->bytes ? strstr(list->bytes, item) : NULL;
  return at ? at + length : NULL;
}

/* Sizes the blocks of a buffer, with the layout that the request gives an input. Returns whether it gives one. */
static inline int opdiff__lay_out(opdiff *od, opdiff__buffer *b) {
  opdiff_tensor *t = &b->tensor;
  const char *strides = b->is_input && t->count ? opdiff__about(od, b->name, "strides") : NULL;
  const char *offset = strides ? opdiff__about(od, b->name, "offset") : "0";
  size_t size = opdiff__type_of(t->dtype).size, margin = OPDIFF_MARGIN;
  int64_t span = t->count > 0, skipped = offset ? strtoll(offset, NULL, 10) : -1;
  int widest = 0, far = strides && opdiff__about(od, b->name, "far");
  for (int axis = 0; strides && axis < t->rank; axis++) {
    char *end;
    t->strides[axis] = strtoll(strides, &end, 10);
    int valid = end > strides && *end == (axis + 1 < t->rank ? ',' : 0) && t->strides[axis] >= 0 && skipped >= 0 && skipped < 1ll << 40;
    if (!valid || t->strides[axis] > (1ll << 40) / t->shape[axis]) opdiff__die("malformed request: expected the strides and offset of %s", b->name);
    if (t->strides[axis] > t->strides[widest]) widest = axis;
    strides = end + 1;
  }
  memcpy(b->packed, t->strides, sizeof b->packed), b->blocks = 1;
  if (far) b->blocks = (size_t)t->shape[widest], b->apart = (size_t)t->strides[widest] * size, b->packed[widest] = 0, margin = OPDIFF_ALIGNMENT;
  for (int axis = 0; t->count && axis < t->rank; axis++) span += (t->shape[axis] - 1) * b->packed[axis];
  /* A kernel that takes an expanded tensor for a dense one stays within the block. */
  if (!far && span < t->count) span = t->count;
  b->start = margin + (size_t)skipped * size, b->length = b->start + (size_t)span * size + margin;
  if (far) b->packed[widest] = (int64_t)(b->length / size);
  return strides != NULL;
}

/* Copies the elements from a row-major array into the blocks, or the other way. */
static inline void opdiff__move(const opdiff__buffer *b, unsigned char *blocks, unsigned char *dense, int into_blocks) {
  size_t size = opdiff__type_of(b->tensor.dtype).size;
  for (int64_t i = 0; i < b->tensor.count; i++, dense += size) {
    unsigned char *stored = blocks + b->start;
    for (int64_t axis = b->tensor.rank, rest = i; axis--; rest /= b->tensor.shape[axis]) stored += (size_t)(rest % b->tensor.shape[axis] * b->packed[axis]) * size;
    memcpy(into_blocks ? stored : dense, into_blocks ? dense : stored, size);
  }
}

/* Maps zeros that take no memory, of which only the blocks can be written. A signed offset that wraps stays within them. */
static inline unsigned char *opdiff__map(opdiff__buffer *b, size_t whole) {
  size_t before = opdiff__type_of(b->tensor.dtype).size << 31, page = (size_t)sysconf(_SC_PAGESIZE);
#ifdef MAP_ANON
  void *pages = mmap(NULL, before + whole, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0);
#else /* as under -std=c99 */
  int zeros = open("/dev/zero", O_RDONLY);
  void *pages = mmap(NULL, before + whole, PROT_READ, MAP_PRIVATE, zeros, 0);
  close(zeros);
#endif
  if (pages == MAP_FAILED) return NULL;
  b->allocation = (unsigned char *)pages, b->mapped = before + whole;
  for (size_t i = 0, at = before; i < b->blocks; i++, at += b->apart) {
    if (mprotect(b->allocation + at / page * page, at % page + b->length, PROT_READ | PROT_WRITE)) return NULL;
  }
  return b->allocation + before;
}

OPDIFF__PRINTF(3) static inline void opdiff__give_up(opdiff *od, const char *status, const char *format, ...) {
  va_list arguments;
  if (od->status && strcmp(od->status, "error") == 0) return; /* nothing may hide the first error */
  va_start(arguments, format);
  vsnprintf(od->message, sizeof od->message, format, arguments);
  va_end(arguments);
  od->status = status;
}

/* Gives a buffer the kernel's copy of its blocks. */
static inline void opdiff__upload(opdiff *od, opdiff__buffer *b) {
  const opdiff_device *device = &od->device;
  size_t whole = (b->blocks - 1) * b->apart + b->length, padded = whole + OPDIFF_ALIGNMENT;
  if (b->apart && !device->allocate) b->memory = opdiff__map(b, whole);
  else if ((b->allocation = (unsigned char *)(device->allocate ? device->allocate(device->context, padded) : malloc(padded)))) {
    b->memory = b->allocation + (0 - (uintptr_t)b->allocation) % OPDIFF_ALIGNMENT;
  }
  if (!b->memory && !b->apart) opdiff__die("cannot allocate %zu bytes for %s", padded, b->name);
  if (!b->memory) opdiff__give_up(od, "unsupported", "there is no room for the %zu bytes that %s spans", whole, b->name);
  for (size_t i = 0; b->memory && i < b->blocks; i++) {
    if (device->allocate) opdiff__hook("upload", device->upload(device->context, b->memory + i * b->apart, b->sent + i * b->length, b->length));
    else memcpy(b->memory + i * b->apart, b->sent + i * b->length, b->length);
  }
  opdiff__synchronize(od); /* or the poison could land after a kernel on another stream */
}

/* Puts a tensor between margins. Without contents it is poison too. */
static inline opdiff__buffer *opdiff__place(opdiff *od, const char *name, opdiff_tensor tensor, const void *contents) {
  if (!od->request) opdiff__die("%s is made outside a call: opdiff_next comes first", name);
  opdiff__buffer *b = (opdiff__buffer *)memset(opdiff__resize(NULL, sizeof *b), 0, sizeof *b);
  b->tensor = tensor, b->name = opdiff__copy(name), b->is_input = contents != NULL;
  if (opdiff__lay_out(od, b)) b->dense = (unsigned char *)memcpy(opdiff__resize(NULL, tensor.bytes), contents, tensor.bytes);
  opdiff__type type = opdiff__type_of(tensor.dtype);
  size_t whole = b->blocks * b->length;
  uint64_t salt = od->buffers++ % 32; /* so that a copy between margins shows */
  int is_fp8 = tensor.dtype == OPDIFF_F8_E4M3 || tensor.dtype == OPDIFF_F8_E5M2; /* whose NaN has only its sign to spare */
  uint64_t poison = type.poison + (is_fp8 ? salt % 2 << 7 : salt);
  unsigned char *sent = b->sent = (unsigned char *)opdiff__resize(NULL, whole);
  memcpy(sent, &poison, type.size);
  for (size_t done = type.size; done < whole; done *= 2) memcpy(sent + done, sent, done < whole - done ? done : whole - done);
  if (b->dense) opdiff__move(b, sent, b->dense, 1);
  else if (contents) memcpy(sent + b->start, contents, tensor.bytes);
  opdiff__upload(od, b);
  b->tensor.data = b->memory ? b->memory + b->start : NULL, b->tensor.host = b->dense ? b->dense : sent + b->start;

  const char *output = b->is_input ? opdiff__listed(&od->in_place, name, ':') : NULL;
  if (output) b->in_place = 1, b->output = opdiff__copy(output), b->output[strcspn(output, ",")] = 0;
  b->may_change = !b->is_input || b->in_place || opdiff__listed(&od->overwrites, name, ',');
  *(od->last ? &od->last->next : &od->first) = b;
  return od->last = b;
}

static inline void opdiff__forget_call(opdiff *od) {
  while (od->first) {
    opdiff__buffer *b = od->first;
    od->first = b->next;
    if (b->seen != b->memory) free(b->seen);
    if (b->mapped) munmap(b->allocation, b->mapped);
    else if (!od->device.allocate) free(b->allocation);
    else if (b->allocation) opdiff__hook("release", od->device.release(od->device.context, b->allocation));
    free(b->name), free(b->output), free(b->sent), free(b->dense), free(b);
  }
  free(od->request);
  od->request = NULL, od->last = NULL, od->status = NULL, od->message[0] = 0;
  od->entries = 0, od->buffers = 0, od->started = od->elapsed = -1;
}

/* ---- Private: the request's header. It ends in a NUL, which no rule below steps over. ---- */

static inline void opdiff__require(int condition, const char *expected) {
  if (!condition) opdiff__die("malformed request: expected %s", expected);
}

static inline int opdiff__accept(char **at, char c) {
  *at += strspn(*at, " \t\r\n");
  return **at == c ? ++*at, 1 : 0;
}

/* Steps to the next item of an object or an array, and returns 0 at its end. */
static inline int opdiff__item(char **at, const char *brackets, int index) {
  if (index == 0) opdiff__require(opdiff__accept(at, brackets[0]), brackets);
  if (opdiff__accept(at, brackets[1])) return 0;
  if (index > 0) opdiff__require(opdiff__accept(at, ','), "a comma");
  return 1;
}

static inline unsigned long opdiff__hex(char **at) {
  char digits[5] = {0};
  for (int i = 0; i < 4; i++) {
    opdiff__require(**at && strchr("0123456789abcdefABCDEF", **at), "four hexadecimal digits");
    digits[i] = *(*at)++;
  }
  return strtoul(digits, NULL, 16);
}

/* Decodes a string in place, where it never grows. */
static inline char *opdiff__string(char **at) {
  opdiff__require(opdiff__accept(at, '"'), "a string");
  char *string = *at, *end = *at;
  for (char c; (c = *(*at)++) != '"';) {
    opdiff__require((unsigned char)c >= ' ', "the end of a string");
    if (c != '\\') {
      *end++ = c;
    } else if ((c = *(*at)++) != 'u') {
      const char *escapes = "\"\\/bfnrt", *escape = c ? strchr(escapes, c) : NULL;
      opdiff__require(escape != NULL, "an escape");
      *end++ = "\"\\/\b\f\n\r\t"[escape - escapes];
    } else {
      unsigned long point = opdiff__hex(at);
      if (point >> 10 == 0x36 && strncmp(*at, "\\u", 2) == 0) { /* a surrogate pair */
        *at += 2;
        point = 0x10000 + ((point & 0x3FF) << 10) + (opdiff__hex(at) & 0x3FF);
      }
      int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
      *end++ = (char)(more ? (0xFF80u >> more & 0xFF) | point >> 6 * more : point);
      while (more--) *end++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    }
  }
  *end = 0;
  return string;
}

static inline char *opdiff__key(char **at) {
  char *key = opdiff__string(at);
  opdiff__require(opdiff__accept(at, ':'), "a colon");
  return key;
}

static inline void opdiff__skip(char **at, int depth) {
  opdiff__require(depth < OPDIFF__MAX_DEPTH, "less nesting");
  *at += strspn(*at, " \t\r\n");
  if (**at == '"') {
    opdiff__string(at);
  } else if (**at == '{') {
    for (int i = 0; opdiff__item(at, "{}", i); i++) opdiff__key(at), opdiff__skip(at, depth + 1);
  } else if (**at == '[') {
    for (int i = 0; opdiff__item(at, "[]", i); i++) opdiff__skip(at, depth + 1);
  } else {
    size_t length = strspn(*at, "+-.0123456789Eaeflnrstu");
    opdiff__require(length > 0, "a value");
    *at += length;
  }
}

static inline int opdiff__sizes(char **at, int64_t *sizes, int most) {
  int count = 0;
  for (; opdiff__item(at, "[]", count); count++) {
    *at += strspn(*at, " \t\r\n");
    size_t digits = strspn(*at, "0123456789");
    opdiff__require(count < most && digits >= 1 && digits <= 18, "a short list of sizes");
    sizes[count] = strtoll(*at, at, 10);
  }
  return count;
}

/* Returns whether the type is a known one. The tensor's host is then its place in the request. */
static inline int opdiff__parse_tensor(opdiff_tensor *tensor, char **at, const char *name, const char *data, uint64_t bytes) {
  const char *type = NULL;
  int64_t shape[OPDIFF_MAX_RANK] = {0}, span[2] = {0, 0};
  int rank = -1, ends = 0;
  for (int i = 0; opdiff__item(at, "{}", i); i++) {
    const char *key = opdiff__key(at);
    if (strcmp(key, "dtype") == 0) type = opdiff__string(at);
    else if (strcmp(key, "shape") == 0) rank = opdiff__sizes(at, shape, OPDIFF_MAX_RANK);
    else if (strcmp(key, "data_offsets") == 0) ends = opdiff__sizes(at, span, 2);
    else opdiff__skip(at, 0);
  }
  opdiff__require(type && rank >= 0 && ends == 2, "a tensor's dtype, shape and data_offsets");
  opdiff__require(span[0] <= span[1] && (uint64_t)span[1] <= bytes, "data_offsets within the frame");
  /* The protocol lets opdiff add tensors, and their types may be new as well. */
  for (int dtype = 0; dtype <= OPDIFF_F8_E5M2; dtype++) {
    if (strcmp(type, opdiff__type_of(dtype).name) != 0) continue;
    *tensor = opdiff__describe(name, (opdiff_dtype)dtype, rank, shape), tensor->host = data + span[0];
    opdiff__require(tensor->bytes == (uint64_t)(span[1] - span[0]), "data_offsets that fit the shape");
    return 1;
  }
  return 0;
}

static inline void opdiff__parse(opdiff *od, uint64_t size) {
  uint64_t length;
  memcpy(&length, od->request, 8);
  opdiff__require(length <= size - 8 && length <= 16u << 20, "a header within the frame, of at most 16 MiB");
  char *at = (char *)memmove(od->request, od->request + 8, (size_t)length); /* makes room for the NUL */
  at[length] = 0;
  /* They are placed last, as the metadata with their layouts may follow them. */
  opdiff_tensor tensors[OPDIFF__MAX_ENTRIES];
  const char *names[OPDIFF__MAX_ENTRIES];
  int count = 0;
  for (int i = 0; opdiff__item(&at, "{}", i); i++) {
    opdiff__require(i < OPDIFF__MAX_ENTRIES, "fewer tensors");
    const char *name = opdiff__key(&at);
    if (strcmp(name, "__metadata__") != 0) {
      names[count] = name;
      count += opdiff__parse_tensor(&tensors[count], &at, name, od->request + 8 + length, size - 8 - length);
      continue;
    }
    for (int j = 0; opdiff__item(&at, "{}", j); j++, od->entries++) {
      opdiff__require(od->entries < OPDIFF__MAX_ENTRIES, "less metadata");
      od->keys[od->entries] = opdiff__key(&at);
      od->values[od->entries] = opdiff__string(&at);
    }
  }
  opdiff__require(at + strspn(at, " \t\r\n") == od->request + length, "the end of the header");
  for (int i = 0; i < count; i++) opdiff__place(od, names[i], tensors[i], tensors[i].host);
}

/* ---- Private: frames and guards. ---- */

/* Returns 0 if the stream ends first. */
static inline int opdiff__transfer(int fd, void *memory, size_t bytes, int writing) {
  for (char *at = (char *)memory; bytes;) {
    size_t part = bytes < 1u << 30 ? bytes : 1u << 30;
    ssize_t done = writing ? write(fd, at, part) : read(fd, at, part);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0 && writing) opdiff__die("cannot write to opdiff: %s", strerror(errno));
    if (done <= 0) return 0;
    at += done, bytes -= (size_t)done;
  }
  return 1;
}

static inline void opdiff__append_shape(opdiff__text *text, const opdiff_tensor *tensor, const char *comma) {
  opdiff__append(text, "[");
  for (int i = 0; i < tensor->rank; i++) opdiff__append(text, "%s%lld", i ? comma : "", (long long)tensor->shape[i]);
  opdiff__append(text, "]");
}

/* Completes and frees a header that stops after its last metadata, and sends it with the outputs. */
static inline void opdiff__send(opdiff *od, opdiff__text header, const opdiff__buffer *buffers) {
  size_t offset = 0;
  opdiff__append(&header, "}");
  for (const opdiff__buffer *b = buffers; b; b = b->next) {
    if (!b->output) continue;
    for (const opdiff__buffer *other = b->next; other; other = other->next) {
      if (other->output && strcmp(other->output, b->output) == 0) opdiff__die("two outputs are named %s", b->output);
    }
    opdiff__quote(&header, ",", b->output);
    opdiff__append(&header, ":{\"dtype\":\"%s\",\"shape\":", opdiff__type_of(b->tensor.dtype).name);
    opdiff__append_shape(&header, &b->tensor, ",");
    opdiff__append(&header, ",\"data_offsets\":[%zu,%zu]}", offset, offset + b->tensor.bytes);
    offset += b->tensor.bytes;
  }
  opdiff__append(&header, "}");
  uint64_t prefix[3] = {0, 8 + (uint64_t)header.length + offset, header.length};
  memcpy(prefix, "OPDIFF1\n", 8);
  fflush(NULL); /* so that a print is shown with the call that made it */
  opdiff__transfer(od->replies, prefix, sizeof prefix, 1);
  opdiff__transfer(od->replies, header.bytes, header.length, 1);
  for (const opdiff__buffer *b = buffers; b; b = b->next) {
    if (b->output) opdiff__transfer(od->replies, b->dense ? b->dense : b->seen + b->start, b->tensor.bytes, 1);
  }
  free(header.bytes);
}

/* Describes the elements that differ in a part of two copies, whose first element is at origin. Returns whether any do. */
static inline int opdiff__compare(opdiff__text *faults, const opdiff__buffer *b, const unsigned char *before, const unsigned char *after,
                                  size_t origin, size_t begin, size_t end, const char *place) {
  if (memcmp(before + begin, after + begin, end - begin) == 0) return 0;
  size_t size = opdiff__type_of(b->tensor.dtype).size, count = 0, first = 0;
  for (size_t at = begin; at < end; at += size) {
    if (memcmp(before + at, after + at, size) != 0 && count++ == 0) first = at;
  }
  const char *verb = place ? "wrote" : "changed";
  opdiff__append(faults, "%s%s %zu element%s %s %s ", faults->length ? "; " : "", verb, count, count > 1 ? "s" : "", place ? place : "of the input", b->name);
  opdiff__append_shape(faults, &b->tensor, ", ");
  if (!place || !b->apart) opdiff__append(faults, ", first at flat index %lld", ((long long)first - (long long)origin) / (long long)size);
  return 1;
}

/* Reads a buffer back, and describes what the kernel had no right to change. */
static inline void opdiff__inspect(opdiff *od, opdiff__buffer *b, opdiff__text *faults) {
  size_t whole = b->blocks * b->length, bytes = b->tensor.bytes, end = whole - (b->apart ? OPDIFF_ALIGNMENT : OPDIFF_MARGIN);
  b->seen = od->device.allocate || b->apart ? (unsigned char *)opdiff__resize(NULL, whole) : b->memory;
  for (size_t i = 0; b->seen != b->memory && i < b->blocks; i++) {
    if (od->device.allocate) opdiff__hook("download", od->device.download(od->device.context, b->seen + i * b->length, b->memory + i * b->apart, b->length));
    else memcpy(b->seen + i * b->length, b->memory + i * b->apart, b->length);
  }
  opdiff__synchronize(od);
  unsigned char *before = b->sent + b->start, *after = b->seen + b->start;
  if (b->dense) { /* with the elements as they were, only stray writes differ */
    before = b->dense, after = b->dense = (unsigned char *)opdiff__resize(NULL, bytes);
    opdiff__move(b, b->seen, after, 0), opdiff__move(b, b->seen, before, 1);
  }
  opdiff__compare(faults, b, b->sent, b->seen, b->start, 0, b->start, "in the margin before");
  opdiff__compare(faults, b, b->sent, b->seen, b->start, end, whole, "in the margin after");
  if (b->dense) opdiff__compare(faults, b, b->sent, b->seen, b->start, b->start, end, "in the gaps of");
  /* A kernel that works in place may give up halfway, so then only the margins count. */
  if (!b->may_change && !od->status && opdiff__compare(faults, b, before, after, 0, 0, bytes, NULL)) {
    opdiff__append(faults, od->strided ? " (if it may, declare it in overwrites)" : " (if it may, call opdiff_overwrites)");
  }
  if (b->dense) free(before);
}

static inline void opdiff__reply(opdiff *od) {
  opdiff__text faults = {NULL, 0}, header = {NULL, 0};
  opdiff__synchronize(od);
  for (opdiff__buffer *b = od->first; b; b = b->next) {
    if (b->memory) opdiff__inspect(od, b, &faults);
    for (opdiff__buffer *other = od->first; b->in_place && other; other = other->next) {
      if (other->in_place || !other->output || strcmp(other->output, b->output) != 0) continue;
      fprintf(stderr, "%s is read from %s, and not from the tensor that opdiff_output made\n", b->output, b->name);
      free(other->output), other->output = NULL;
    }
  }
  const char *failure = faults.length ? "fault" : od->status;
  opdiff__quote(&header, "{\"__metadata__\":{\"status\":", failure ? failure : "ok");
  if (failure) opdiff__quote(&header, ",\"message\":", faults.length ? faults.bytes : od->message);
  else if (od->elapsed >= 0) opdiff__append(&header, ",\"kernel_ns\":\"%lld\"", (long long)od->elapsed);
  opdiff__send(od, header, failure ? NULL : od->first);
  free(faults.bytes);
}

static inline int64_t opdiff__now(opdiff *od) {
  opdiff__synchronize(od);
#ifdef CLOCK_MONOTONIC
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
#else /* as under -std=c99 */
  struct timeval now;
  gettimeofday(&now, NULL);
  return ((int64_t)now.tv_sec * 1000000 + now.tv_usec) * 1000;
#endif
}

/* ---- Serving. ---- */

/* Moves the protocol to private descriptors: standard output becomes the log, and input is empty. */
static inline opdiff *opdiff_open(const char *op) {
  static opdiff od; /* a process has one pair of streams */
  const uint16_t one = 1;
  if (od.hello.length) opdiff__die("opdiff_open was called twice");
  if (!*(const char *)&one) opdiff__die("the protocol is little-endian, and this machine is not");
  if (isatty(0) || isatty(1)) opdiff__die("this is a kernel: run it as `opdiff check -- PROGRAM`, and ssh or docker without -t");
  od.requests = fcntl(0, F_DUPFD, 3), od.replies = fcntl(1, F_DUPFD, 3);
  int nothing = open("/dev/null", O_RDONLY);
  if (od.requests < 0 || od.replies < 0 || nothing < 0 || dup2(nothing, 0) < 0 || dup2(2, 1) < 0) {
    opdiff__die("cannot take over the standard streams: %s", strerror(errno));
  }
  close(nothing), fcntl(od.requests, F_SETFD, FD_CLOEXEC), fcntl(od.replies, F_SETFD, FD_CLOEXEC);
  fflush(stdout), setvbuf(stdout, NULL, _IONBF, 0); /* so that the last prints survive a crash */
  opdiff__quote(&od.hello, "{\"__metadata__\":{\"op\":", op);
  return &od;
}

/* Sets a key of the hello, once. */
static inline void opdiff_declare(opdiff *od, const char *key, const char *value) {
  const char *keys = "\"name\" \"dtypes\" \"state_dtype\" \"precision\" \"rounds_state\" \"domain\" \"features\" "
                     "\"in_place\" \"overwrites\" \"reach\" \"compiles\"";
  char quoted[32];
  if (od->greeted) opdiff__die("opdiff_declare must come before opdiff_next");
  snprintf(quoted, sizeof quoted, "\"%s\"", key);
  if (!strstr(keys, quoted)) opdiff__die("cannot declare \"%s\": use one of %s", key, keys);
  snprintf(quoted, sizeof quoted, ",\"%s\":", key);
  if (strstr(od->hello.bytes, quoted)) opdiff__die("%s is declared twice", key);
  opdiff__quote(&od->hello, quoted, value);
  od->strided |= strcmp(key, "features") == 0 && strstr(value, "strided");
  opdiff__text *list = strcmp(key, "in_place") == 0 ? &od->in_place : strcmp(key, "overwrites") == 0 ? &od->overwrites : NULL;
  if (!list) return;
  for (opdiff__append(list, ","); *value; value++) opdiff__append(list, "%.*s", *value != ' ', value);
  opdiff__append(list, ",");
}

/* Puts every tensor, with its margins, in device memory. */
static inline void opdiff_use_device(opdiff *od, opdiff_device device) {
  if (od->greeted) opdiff__die("opdiff_use_device must come before opdiff_next");
  int complete = device.allocate && device.release && device.upload && device.download && device.synchronize;
  if (!complete) opdiff__die("opdiff_use_device needs all five hooks");
  od->device = device;
}

static inline int opdiff__receive(opdiff *od) {
  if (od->request) opdiff__reply(od);
  opdiff__forget_call(od);
  char prefix[16];
  uint64_t size;
  if (!opdiff__transfer(od->requests, prefix, sizeof prefix, 0)) return 0;
  opdiff__require(memcmp(prefix, "OPDIFF1\n", 8) == 0, "a frame: run this under `opdiff check --`");
  memcpy(&size, prefix + 8, 8);
  opdiff__require(size >= 8 && size <= (uint64_t)4 << 30 && size == (size_t)size, "a frame of 8 bytes to 4 GiB");
  od->request = (char *)opdiff__resize(NULL, (size_t)size);
  opdiff__require(opdiff__transfer(od->requests, od->request, (size_t)size, 0), "the rest of the frame");
  opdiff__parse(od, size);
  return 1;
}

/* Sends the hello, or else the reply to the last request, and waits for another. Returns 0 at the end. */
static inline int opdiff_next(opdiff *od) {
  if (!od->greeted) {
    /* The hooks cannot say how much of a device is free. */
    if (od->device.allocate && od->strided && !strstr(od->hello.bytes, ",\"reach\":")) opdiff_declare(od, "reach", "0");
    opdiff__send(od, od->hello, NULL), od->hello.bytes = NULL, od->greeted = 1;
  }
  while (opdiff__receive(od)) {
    if (!od->status) return 1; /* otherwise there was no room for it */
  }
  return 0;
}

/* Returns an input, or NULL if the request omits it. */
static inline opdiff_tensor *opdiff_optional(opdiff *od, const char *name) {
  for (opdiff__buffer *b = od->first; b && b->is_input; b = b->next) {
    if (strcmp(b->name, name) == 0) return &b->tensor;
  }
  return NULL;
}

static inline opdiff_tensor *opdiff_input(opdiff *od, const char *name) {
  opdiff_tensor *tensor = opdiff_optional(od, name);
  if (!tensor) opdiff__die("the request has no input named %s; for one that may be absent, use opdiff_optional", name);
  return tensor;
}

/* Returns a value of the request's metadata, or NULL. */
static inline const char *opdiff_text(opdiff *od, const char *key) {
  for (int i = 0; i < od->entries; i++) {
    if (strcmp(od->keys[i], key) == 0) return od->values[i];
  }
  return NULL;
}

/* Returns a number that the metadata must hold, such as scale. */
static inline float opdiff_number(opdiff *od, const char *key) {
  const char *text = opdiff_text(od, key);
  char *end = NULL;
  float number = text ? strtof(text, &end) : 0;
  if (!text || end == text || *end) opdiff__die("the request's %s is %s, want a number", key, text ? text : "absent");
  return number;
}

/* Returns whether a flag of the metadata, such as l2norm, is set. */
static inline int opdiff_flag(opdiff *od, const char *key) {
  const char *text = opdiff_text(od, key);
  return text && strcmp(text, "1") == 0;
}

/* Returns a workspace, full of poison. The name is for messages. */
static inline opdiff_tensor *opdiff_scratch(opdiff *od, const char *name, opdiff_dtype dtype, int64_t count) {
  return &opdiff__place(od, name, opdiff__describe(name, dtype, 1, &count), NULL)->tensor;
}

/* Lets the kernel change an input in this call. */
static inline void opdiff_overwrites(opdiff_tensor *input) {
  opdiff__buffer *buffer = (opdiff__buffer *)input;
  for (int axis = 0; axis < input->rank; axis++) {
    if (input->strides[axis] == 0) opdiff__die("%s was sent expanded, so it cannot change: declare it in overwrites or in_place", buffer->name);
  }
  buffer->may_change = 1;
}

/* Makes an input an output too, for a kernel that works in place. */
static inline opdiff_tensor *opdiff_return(opdiff_tensor *tensor, const char *name) {
  opdiff__buffer *buffer = (opdiff__buffer *)tensor;
  if (buffer->in_place && strcmp(buffer->output, name) == 0) return tensor;
  if (buffer->output) opdiff__die("%s is already returned as %s", buffer->name, buffer->output);
  buffer->output = opdiff__copy(name), opdiff_overwrites(tensor);
  return tensor;
}

/* Returns an output, full of poison: a float that the kernel leaves unwritten is NaN. */
static inline opdiff_tensor *opdiff_output(opdiff *od, const char *name, opdiff_dtype dtype, int rank, const int64_t *shape) {
  return opdiff_return(&opdiff__place(od, name, opdiff__describe(name, dtype, rank, shape), NULL)->tensor, name);
}

/* These take a printf format, and refuse the case or report that it failed. Go on to opdiff_next. */
#define opdiff_unsupported(od, ...) opdiff__give_up(od, "unsupported", __VA_ARGS__)
#define opdiff_error(od, ...) opdiff__give_up(od, "error", __VA_ARGS__)

/* Put these around a launch to report its time. Both wait for the device, and pairs add up. */
static inline void opdiff_start(opdiff *od) { od->started = opdiff__now(od); }

static inline void opdiff_stop(opdiff *od) {
  if (od->started < 0) opdiff__die("opdiff_stop needs an opdiff_start before it");
  int64_t spent = opdiff__now(od) - od->started;
  od->elapsed = (od->elapsed > 0 ? od->elapsed : 0) + (spent > 0 ? spent : 0), od->started = -1;
}

/* ---- 16-bit floats, as their bits. Narrowing rounds to nearest-even. ---- */

static inline float opdiff_from_bf16(uint16_t half) {
  uint32_t bits = (uint32_t)half << 16;
  float value;
  memcpy(&value, &bits, 4);
  return value;
}

static inline uint16_t opdiff_to_bf16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, 4);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return (uint16_t)(bits >> 16 | 0x40); /* NaN stays NaN */
  return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float opdiff_from_f16(uint16_t half) {
  uint32_t exponent = half >> 10 & 31, fraction = half & 1023u;
  uint32_t bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
  float value = (float)fraction / 16777216; /* if it is subnormal */
  if (exponent) memcpy(&value, &bits, 4);
  return half >> 15 ? -value : value;
}

static inline uint16_t opdiff_to_f16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, 4);
  uint32_t sign = bits >> 16 & 0x8000, size = bits & 0x7FFFFFFF, exponent = size >> 23;
  if (size >= 0x47800000) return (uint16_t)(sign | (size > 0x7F800000 ? 0x7E00 : 0x7C00));
  if (exponent < 102) return (uint16_t)sign;
  uint32_t shift = exponent < 113 ? 126 - exponent : 13;
  uint32_t wide = exponent < 113 ? (size & 0x7FFFFF) | 0x800000 : size - (112u << 23);
  return (uint16_t)(sign | (wide + (1u << (shift - 1)) - 1 + (wide >> shift & 1)) >> shift);
}

#endif
