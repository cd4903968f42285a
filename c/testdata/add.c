/* An add kernel for the tests. The request's "do" picks a mistake, and the argument "device" a mock device. */
#include "opdiff.h"

/* Device addresses cannot be read as they are, and a launch runs only when it is waited for. */
#define FAR ((uintptr_t)1 << 62)
static struct { opdiff_tensor *x, *y, *out; const char *mistake; int on_device, lost; long live; } mock;

static void *near(const void *address) { return (void *)((uintptr_t)address - (mock.on_device ? FAR : 0)); }
static int is(const char *mistake) { return strcmp(mock.mistake, mistake) == 0; }

static float get(opdiff_tensor *t, int64_t i) {
  if (t->dtype == OPDIFF_F32) return ((float *)near(t->data))[i];
  return (t->dtype == OPDIFF_F16 ? opdiff_from_f16 : opdiff_from_bf16)(((uint16_t *)near(t->data))[i]);
}

static void set(opdiff_tensor *t, int64_t i, float value) {
  if (t->dtype == OPDIFF_F32) ((float *)near(t->data))[i] = value;
  else ((uint16_t *)near(t->data))[i] = (t->dtype == OPDIFF_F16 ? opdiff_to_f16 : opdiff_to_bf16)(value);
}

static int run(void *context) {
  if (!mock.out) return mock.lost;
  int64_t n = mock.x->count;
  for (int64_t i = 0; i < n - is("skip"); i++) set(mock.out, i, get(mock.x, i) + get(mock.y, i + is("overread")));
  if (is("overrun") || is("overrun and refuse")) set(mock.out, n, 0), set(mock.out, n + 1, 0);
  if (is("underrun")) set(mock.y, -1, 0);
  if (is("scale margin")) set(mock.x, n, get(mock.x, n) * 2);
  if (is("change") || is("declared change") || is("change and refuse")) set(mock.y, 1, 0);
  mock.out = NULL;
  return mock.lost = context && is("lose device");
}

static void *allocate(void *live, size_t bytes) { return ++*(long *)live, (void *)((uintptr_t)malloc(bytes + 1) + 1 + FAR); }
static int release(void *live, void *device) { return free((char *)near(device) - 1), --*(long *)live < 0; }
static int upload(void *live, void *device, const void *host, size_t bytes) { return memcpy(near(device), host, bytes), !live; }
static int download(void *live, void *host, const void *device, size_t bytes) { return memcpy(host, near(device), bytes), !live; }

int main(int argc, char **argv) {
  printf("before the hello\n");
  opdiff *od = opdiff_open("add");
  opdiff_declare(od, "dtypes", "f32,f16,bf16");
  if ((mock.on_device = argc > 1 && strcmp(argv[1], "device") == 0)) {
    opdiff_device device = {&mock.live, allocate, release, upload, download, run};
    opdiff_use_device(od, device);
  }
  while (opdiff_next(od)) {
    opdiff_tensor *x = mock.x = opdiff_input(od, "x"), *out;
    mock.y = opdiff_input(od, "y");
    mock.mistake = opdiff_text(od, "do") ? opdiff_text(od, "do") : "";
    if (is("narrow") || is("widen")) { /* between the types of x and y */
      out = opdiff_output(od, "out", mock.y->dtype, x->rank, x->shape);
      for (int64_t i = 0; i < x->count; i++) set(out, i, get(x, i));
      continue;
    }
    if (is("peek")) { /* the byte after x */
      opdiff_error(od, "%x", ((unsigned char *)x->data)[x->bytes] & 0x7F);
      continue;
    }
    if (is("in place")) out = opdiff_return(x, "out");
    else out = opdiff_output(od, "out", x->dtype, x->rank, x->shape);
    if (is("scratch")) set(opdiff_scratch(od, "workspace", OPDIFF_F32, 4), 4, 0);
    if (is("declared change")) opdiff_overwrites(mock.y);
    if (is("print")) printf("OPDIFF1\nis only text here\n");
    if (is("echo")) opdiff_error(od, "%s %g %d", opdiff_text(od, "text"), opdiff_number(od, "scale"), opdiff_flag(od, "on"));
    if (is("echo") || strstr(mock.mistake, "refuse")) opdiff_unsupported(od, "no tile of %d", (int)x->count);
    if ((uintptr_t)out->data % OPDIFF_ALIGNMENT) opdiff_error(od, "out is not aligned");
    opdiff_start(od);
    mock.out = out;
    if (!mock.on_device) run(NULL);
    if (is("time")) {
      for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 10000;) continue;
      opdiff_stop(od);
    }
  }
  return mock.live != 0;
}
