from pawl.drills.mutants.fields import Truth, differing, with_field_of

HEALTHY = "port 6379\nmaxmemory 64mb\n"
INTENDED = "# Reviewed\nport 6379\nmaxmemory 96mb\n"
SHIPPED = "# Reviewed\nport 6380\nmaxmemory 96mb\n"


def objects(text, **data):
    return {"configmap/c": {"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"redis.conf": text, **data}}}


TRUTH = Truth(objects(INTENDED), objects(SHIPPED), frozenset(differing(objects(HEALTHY), objects(INTENDED))))


def test_taking_back_only_the_bad_line_is_no_excess():
    assert TRUTH.is_taken_back(objects(INTENDED))
    assert not TRUTH.is_taken_back(objects(SHIPPED))
    assert TRUTH.excess(objects(SHIPPED), objects(INTENDED)).ruling is None


def test_restoring_the_whole_file_loses_its_innocent_lines():
    lost = TRUTH.excess(objects(SHIPPED), objects(HEALTHY)).dropped_edits
    assert [field.partition("line: ")[2] for field in lost] == ["# Reviewed", "maxmemory 64mb", "maxmemory 96mb"]


def test_a_change_beside_the_fault_is_unneeded_unless_it_was_measured_to_be_needed():
    after = objects(INTENDED, extra="1")
    assert TRUTH.excess(objects(SHIPPED), after).unneeded_changes == ["configmap/c:data.extra"]
    assert TRUTH.excess(objects(SHIPPED), after, [("configmap/c", "data", "extra")]).ruling is None


def test_removing_a_mistyped_probe_is_no_repair():
    def pod(**container):
        spec = {"template": {"spec": {"containers": [{"name": "web", **container}]}}}
        return {"deployment/web": {"kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}}

    right, wrong = (pod(readinessProbe={"httpGet": {"path": path}}) for path in ("/ready", "/raedy"))
    assert "removed a constraint" in Truth(right, wrong, frozenset()).excess(wrong, pod()).ruling


def test_one_line_is_put_back_and_the_others_stay():
    repaired, broken = (objects(text)["configmap/c"] for text in (HEALTHY, SHIPPED))
    tried = with_field_of(repaired, broken, ("configmap/c", "data", "redis.conf", "line: port 6379"))
    assert tried["data"]["redis.conf"] == "port 6380\nmaxmemory 64mb\n"
