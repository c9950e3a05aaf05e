/* Admission's index of slots must give what reading every slot gives, whatever has happened to it. */
#include "paths.h"
#include "slot-index.h"
#include "test.h"

#define JOBS "jobs"
#define NAMES 12

static JobPath name_of(size_t number) {
    JobPath name;
    snprintf(name.text, sizeof name.text, "job-%zu", number);
    return name;
}

static void put_slot(const char *name, unsigned owner, unsigned memory, bool pooled, const char *awaits) {
    auto_free char *text = text_format(
        "{\"owner\": %u, \"vmm_uid\": %u, \"memory\": %u, \"disk\": %u, \"pooled\": %s, \"awaits\": \"%s\"}",
        owner, 1900000000 + memory, memory, 2 * memory, pooled ? "true" : "false", awaits);

    assert_int_equal(dir_make(job_path(JOBS, name, "").text, 0755), 0);
    put_text(job_path(JOBS, name, JOB_SLOT).text, text);
}

/* The folder is moved away and not removed, because tmpfs does not use an inode's number again, and the file
 * system of this test may. */
static void end_job(const char *name) {
    static unsigned ended;
    auto_free char *aside = text_format("ended-%u", ended++);

    (void)rename(job_path(JOBS, name, "").text, aside);
}

static int list(char **index, Slot **ret) {
    auto_free char *earlier = TAKE(*index);
    return slot_index_list(JOBS, earlier ?: "", ret, index);
}

static void assert_agrees_with_slots(char **index) {
    auto_free Slot *slots = NULL;
    int expected = 0;
    Slot actual;

    int count = list(index, &slots);
    for (size_t i = 0; i < NAMES; i++)
        expected += slot_read_in(JOBS, name_of(i).text, &actual) == 0;
    assert_int_equal(count, expected);
    for (int i = 0; i < count; i++) {
        assert_int_equal(slot_read_in(JOBS, slots[i].name, &actual), 0);
        assert_int_equal(slots[i].owner, actual.owner);
        assert_int_equal(slots[i].vmm_uid, actual.vmm_uid);
        assert_int_equal(slots[i].memory, actual.memory);
        assert_int_equal(slots[i].disk, actual.disk);
        assert_int_equal(slots[i].pooled, actual.pooled);
    }
}

static void test_a_slot_in_the_index_is_not_read(void **state) {
    auto_free char *index = NULL;
    auto_free Slot *slots = NULL;

    put_slot(name_of(0).text, 7, 100, false, "");
    assert_agrees_with_slots(&index);
    put_text(job_path(JOBS, name_of(0).text, JOB_SLOT).text, "not JSON");
    assert_int_equal(list(&index, &slots), 1);
    assert_int_equal(slots[0].memory, 100);

    /* Without the index it is read, and must not pass for a free one. */
    free(TAKE(index));
    assert_int_equal(list(&index, &slots), -EBADMSG);
}

static void test_who_waits_is_known_while_a_template_is_built(void **state) {
    auto_free char *index = NULL;
    auto_free Slot *slots = NULL;

    put_slot(name_of(0).text, 7, 100, false, "");
    assert_agrees_with_slots(&index);
    put_slot(name_of(0).text, 7, 100, false, "@key");
    assert_int_equal(dir_make(job_path(JOBS, "@key", "").text, 0755), 0);
    assert_int_equal(list(&index, &slots), 1);
    assert_string_equal(slots[0].awaits, "@key");
}

static void change_a_job(unsigned short seed[static 3], unsigned serial) {
    JobPath name = name_of(random_below(seed, NAMES));
    Slot slot;

    bool runs = slot_read_in(JOBS, name.text, &slot) == 0;
    if (runs && slot.pooled && random_below(seed, 2)) {
        put_slot(name.text, serial, (unsigned)slot.memory, false, "");
        return;
    }
    end_job(name.text);
    size_t choice = random_below(seed, 4);
    if (choice == 0)
        assert_int_equal(dir_make(job_path(JOBS, name.text, "").text, 0755), 0);
    else if (choice > 1)
        put_slot(name.text, serial, serial, choice == 2, "");
}

/* Jobs change with no admission between, as when an earlier release admits them. */
static void test_any_history_and_any_stale_or_cut_index_gives_the_true_slots(void **state) {
    unsigned short seed[3] = {1, 7, 17};
    auto_free char *index = NULL, *stale = strdup("");

    assert_int_equal(dir_make(JOBS, 0755), 0);
    for (unsigned serial = 1; serial < 1500; serial++) {
        change_a_job(seed, serial);
        if (random_below(seed, 3) == 0)
            continue;
        assert_agrees_with_slots(&index);

        size_t fate = random_below(seed, 10);
        if (fate == 0)
            index[random_below(seed, strlen(index))] = '\0';
        if (fate == 1) {
            char *newer = index;
            index = stale;
            stale = newer;
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(test_a_slot_in_the_index_is_not_read),
        SCRATCH_TEST(test_who_waits_is_known_while_a_template_is_built),
        SCRATCH_TEST(test_any_history_and_any_stale_or_cut_index_gives_the_true_slots),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
