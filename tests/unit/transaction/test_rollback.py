"""Whose the fields are after an undo."""

from pawl.transaction.rollback import returned_to_owners

ITEM = 'k:{"name":"MODE"}'


def owner(manager, operation="Update", time="then", **spec):
    fields = {"f:spec": {f"f:{name}": within for name, within in spec.items()}}
    return {"manager": manager, "operation": operation, "apiVersion": "apps/v1", "time": time, "fieldsV1": fields}


def test_each_former_owner_gets_its_fields_back_with_the_time_of_its_edit():
    variable = {ITEM: {".": {}, "f:name": {}, "f:value": {}}}
    before = [owner("helm", "Apply", env=variable, paused={}), owner("kubectl", replicas={})]
    now = [
        owner("helm", "Apply", env={ITEM: {".": {}, "f:name": {}}}, paused={}),
        owner("pawl-undo", time="now", env={ITEM: {"f:value": {}}}, replicas={}, defaulted={}),
    ]
    assert returned_to_owners(now, before) == before
    assert returned_to_owners(before, before) == before


def test_a_field_that_someone_has_edited_since_stays_theirs():
    before = [owner("helm", "Apply", replicas={}, paused={})]
    now = [owner("ada", time="now", paused={}), owner("pawl-undo", replicas={})]
    assert returned_to_owners(now, before) == [now[0], owner("helm", "Apply", replicas={})]
