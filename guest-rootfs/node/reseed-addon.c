/* The native half of reseed.cjs, which does what JavaScript cannot: it reseeds OpenSSL, answers the agent
 * while the event loop is busy, and maps the generation's file into memory.
 *
 * It is linked with no library, and finds libc, OpenSSL and Node-API in the process that loads it. So one
 * build serves every release of Node.js, on any libc. agent/reseed.c is the other side. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "agent-paths.h"

#define OPENSSL_SEED_SIZE 48
#define GENERATION_VIEW_SIZE 8
#define RESEED_TIMEOUT_SECONDS 5

/* These are the declarations of OpenSSL and of Node-API that are used here. Both promise a stable ABI. A
 * function of Node-API returns 0 after a success. */
typedef struct NapiEnv NapiEnv;
typedef struct NapiValue NapiValue;
void RAND_seed(const void *bytes, int size);
int napi_create_external_arraybuffer(NapiEnv *env, void *data, size_t size,
                                     void (*finalize)(NapiEnv *env, void *data, void *hint), void *hint,
                                     NapiValue **ret);
int napi_create_function(NapiEnv *env, const char *name, size_t name_length,
                         NapiValue *(*function)(NapiEnv *env, void *call), void *data, NapiValue **ret);
int napi_set_named_property(NapiEnv *env, NapiValue *object, const char *name, NapiValue *value);
NapiValue *napi_register_module_v1(NapiEnv *env, NapiValue *exports);

static sem_t reseed_wanted, reseed_done;

/* This reseeds OpenSSL's primary generator. Each thread's own generators notice that before their next draw.
 */
static bool reseed_openssl(void) {
    unsigned char seed[OPENSSL_SEED_SIZE];

    if (getrandom(seed, sizeof seed, 0) != sizeof seed)
        return false;
    RAND_seed(seed, sizeof seed);
    return true;
}

/* OpenSSL takes locks and allocates memory, so a signal handler must leave it to a thread. */
static void *run_reseeder(void *userdata) {
    for (;;)
        if (sem_wait(&reseed_wanted) == 0 && reseed_openssl())
            (void)sem_post(&reseed_done);
    return NULL;
}

/* The wait has a limit, because the signal may have interrupted the holder of a lock that the reseeder needs.
 */
static bool have_openssl_reseeded(void) {
    struct timespec deadline;

    /* Discard the answer to a request that was given up in an ancestor of this clone. */
    (void)sem_trywait(&reseed_done);
    (void)sem_post(&reseed_wanted);
    (void)clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += RESEED_TIMEOUT_SECONDS;
    return sem_timedwait(&reseed_done, &deadline) == 0;
}

/* The agent freezes this process before it hangs up. So this returns only once the workload is thawed. */
static void report_to_agent(char verdict) {
    static const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = RESEED_SOCKET};

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) == 0) {
        (void)send(fd, &verdict, 1, MSG_NOSIGNAL);
        (void)recv(fd, &verdict, 1, 0);
    }
    (void)close(fd);
}

static void on_clone(int signal) {
    int saved_errno = errno;

    report_to_agent(have_openssl_reseeded() ? '+' : '-');
    errno = saved_errno;
}

/* A new thread inherits the name and the signal mask of its creator. The agent knows this process by that
 * name, which must be in place before the handler is. */
static bool start_reseeder(const sigset_t *all_signals) {
    char own_name[16];
    sigset_t own_mask;
    pthread_t thread;

    (void)prctl(PR_GET_NAME, own_name);
    (void)prctl(PR_SET_NAME, RESEEDER_THREAD_NAME);
    (void)pthread_sigmask(SIG_SETMASK, all_signals, &own_mask);
    int r = pthread_create(&thread, NULL, run_reseeder, NULL);
    (void)pthread_sigmask(SIG_SETMASK, &own_mask, NULL);
    (void)prctl(PR_SET_NAME, own_name);
    return r == 0;
}

/* reseed.cjs calls this in each thread, when it has wrapped that thread's generators. */
static NapiValue *listen_for_clones(NapiEnv *env, void *call) {
    static struct sigaction action = {.sa_handler = on_clone, .sa_flags = SA_RESTART};

    bool is_main_thread = syscall(SYS_gettid) == getpid();
    if (!is_main_thread)
        return NULL;

    (void)sigfillset(&action.sa_mask);
    (void)sem_init(&reseed_wanted, 0, 0);
    (void)sem_init(&reseed_done, 0, 0);
    if (start_reseeder(&action.sa_mask))
        (void)sigaction(SIGURG, &action, NULL);
    return NULL;
}

static NapiValue *reseed_openssl_now(NapiEnv *env, void *call) {
    (void)reseed_openssl();
    return NULL;
}

static void unmap_generation(NapiEnv *env, void *data, void *hint) {
    (void)munmap(data, GENERATION_VIEW_SIZE);
}

/* The agent rewrites the file in place, so a thread sees a clone's new number before it runs any code there.
 */
static void export_generation(NapiEnv *env, NapiValue *exports) {
    NapiValue *buffer;

    int fd = open(GENERATION_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    void *view = mmap(NULL, GENERATION_VIEW_SIZE, PROT_READ, MAP_SHARED, fd, 0);
    (void)close(fd);
    if (view == MAP_FAILED)
        return;
    if (napi_create_external_arraybuffer(env, view, GENERATION_VIEW_SIZE, unmap_generation, NULL, &buffer) ==
        0)
        (void)napi_set_named_property(env, exports, "generation", buffer);
}

static void export_function(NapiEnv *env, NapiValue *exports, const char *name,
                            NapiValue *(*function)(NapiEnv *env, void *call)) {
    NapiValue *value;

    if (napi_create_function(env, "", 0, function, NULL, &value) == 0)
        (void)napi_set_named_property(env, exports, name, value);
}

/* Node.js calls this in each thread that loads the add-on. */
NapiValue *napi_register_module_v1(NapiEnv *env, NapiValue *exports) {
    export_generation(env, exports);
    export_function(env, exports, "reseedOpenSSL", reseed_openssl_now);
    export_function(env, exports, "listenForClones", listen_for_clones);
    return exports;
}
