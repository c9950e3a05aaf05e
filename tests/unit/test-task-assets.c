/* Loans, and the matching of hosts to tasks that have a snapshot or volumes. */
#include "offer-match.h"
#include "stored-order.h"
#include "task-assets.h"
#include "task-queue.h"
#include "test.h"

static void a_loan_is_read_as_it_was_written(void **state) {
    static const char *const malformed[] = {
        "ready",
        "a@1",
        "a@1@",
        "@1@p",
        "a@@p",
        "a@-1@p",
        "a@4294967295@p",
        "../a@1@p",
        "a@1@P",
        "a@1@p@q",
        "a@1@123456789012345678901234567890123",
    };
    Loan loan;

    assert_true(loan_parse(loan_format("a.b-c", 1000, "x7").text, &loan));
    assert_string_equal(loan.name, "a.b-c");
    assert_int_equal(loan.owner, 1000);
    assert_true(loan_has_proof(&loan, "x7"));
    assert_false(loan_has_proof(&loan, "x8") || loan_has_proof(&loan, "x") || loan_has_proof(&loan, ""));
    for (EACH(text, malformed))
        assert_false(loan_parse(*text, &loan));
}

static json_t *needs_of_clone(void) {
    json_t *needs = json_of("{'assets': {'origin': 'a', 'snapshot': {'name': 's', 'proof': 'p'}}}");

    assert_int_equal(needs_hide_from_released_workers(needs), 0);
    return needs;
}

/* `reason` is NULL for a host that has not looked, and "old" for one of release 0.1.0. */
static json_t *worker_row(const char *name, bool is_up, const char *reason, const json_t *needs) {
    auto_json json_t *offer = json_pack("{s:s,s:i}", "worker", name, "slots", 1), *findings = json_object();

    if (reason)
        json_object_set_new(findings, assets_key(json_object_get(needs, "assets")).text,
                            json_pack("{s:i,s:s,s:s}", "checked", 40, "reason", reason, "message", reason));
    if (!reason || !str_equal(reason, "old"))
        json_object_set(offer, "findings", findings);
    auto_free char *text = json_dumps(offer, 0);
    return json_pack("{s:s,s:s,s:i,s:i,s:i}", "host", name, "offer", text, "seen", 50, "now", 100, "due",
                     is_up ? 200 : 60);
}

static void a_task_waits_while_any_host_may_have_its_snapshot(void **state) {
    static const struct {
        bool origin_is_up;
        const char *origin;
        bool other_is_up;
        const char *other;
        const char *ending; /* NULL if the task goes on waiting. */
    } cases[] = {
        {false, NULL, true, "no_snapshot", NULL},
        {true, "no_snapshot", true, NULL, NULL},
        {true, "no_snapshot", true, "", NULL},
        {true, "incompatible", false, "", NULL},
        {true, "volume_in_use", true, "no_volume", NULL},
        {true, "no_snapshot", false, NULL, "no_snapshot"},
        {true, "no_snapshot", true, "old", "no_snapshot"},
        {true, "no_snapshot", true, "incompatible", "incompatible"},
        {true, "spent", true, "no_snapshot", "spent"},
    };
    auto_json json_t *needs = needs_of_clone();

    for (EACH(each, cases)) {
        auto_json json_t *rows = json_pack("[o,o]", worker_row("a", each->origin_is_up, each->origin, needs),
                                           worker_row("b", each->other_is_up, each->other, needs));
        int64_t before = 0;
        Outcome why;

        assert_int_equal(nobody_meets(rows, needs, &before, &why), each->ending != NULL);
        if (!each->ending)
            continue;
        assert_string_equal(why.why.reason, each->ending);
        assert_int_equal(before, 40);
    }
}

/* Such a worker leases a task only if it has the image, and refuses an order whose network it does not know.
 */
static void a_released_worker_can_neither_lease_nor_start_such_a_task(void **state) {
    auto_json json_t *needs = json_of("{'image': 'base'}"),
                     *order = json_of("{'snapshot': 's', 'network': 'none'}");

    assert_int_equal(needs_hide_from_released_workers(needs), 0);
    assert_false(image_name_valid(json_get_text(needs, "image", "")));
    assert_string_equal(needs_image(needs), "base");

    assert_int_equal(order_prepare_for_store(order), 0);
    assert_holds(json_get_text(order, "network", ""), "needs-a-newer-sbx");
    assert_int_equal(order_recover_from_store(order), 0);
    assert_string_equal(json_get_text(order, "network", ""), "none");
}

static void only_a_writer_conflicts_with_other_users_of_a_volume(void **state) {
    auto_json json_t *reader = json_of("{'volumes': [{'proof': 'x'}, {'proof': 'v', 'identity': 'v'}]}");
    auto_json json_t *writer = json_of("{'volumes': [{'proof': 'u', 'identity': 'v', 'exclusive': true}]}");
    auto_json json_t *other = json_of("{'volumes': [{'proof': 'w', 'exclusive': true}]}");

    assert_true(assets_conflict(reader, writer) && assets_conflict(writer, reader));
    assert_true(assets_conflict(writer, writer));
    assert_false(assets_conflict(reader, reader) || assets_conflict(writer, other) ||
                 assets_conflict(writer, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loan_is_read_as_it_was_written),
        cmocka_unit_test(a_task_waits_while_any_host_may_have_its_snapshot),
        cmocka_unit_test(a_released_worker_can_neither_lease_nor_start_such_a_task),
        cmocka_unit_test(only_a_writer_conflicts_with_other_users_of_a_volume),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
