from pawl.actions.action import Action, Scene
from pawl.actions.irreplaceable import check_successor
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Ref
from pawl.domain.plans import BlastRadius, Step, Write
from pawl.sensing.pods import is_serving


class Evict(Action):
    """Evict one pod, for its workload to replace."""

    action = "k8s.evict"
    kinds = ("Pod",)
    paths = ()
    reversible = False

    def step(self, scene: Scene, target: Ref) -> Step:
        pod, view = scene.get(target), scene.view
        workload = view.workload_of(pod)
        if workload is None:
            raise RefusedError(f"no Deployment, StatefulSet or DaemonSet would replace {target}")
        serving = [sibling for sibling in view.pods_of(workload) if is_serving(sibling, view.taken_at)]
        if pod in serving:
            check_successor(view, workload)
        write = Write(
            verb="evict", target=target, uid=pod["metadata"]["uid"], no_inverse="a pod cannot be brought back"
        )
        return Step(
            call=self.on(target),
            writes=[write],
            blast_radius=BlastRadius(
                pods_replaced=1,
                down_at_once=int(pod in serving),
                callers=scene.callers_of(Ref.of(workload)),
                last_replica=serving == [pod],
            ),
            rollouts=[Ref.of(workload)],
            lands_in=scene.rollout_time(workload),
        )
