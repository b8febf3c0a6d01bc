"""Third-party servers as small workloads, from the images of the suite `field`."""

from pawl.drills.field import images
from tests.support import apps


def image_of(lab, name):
    [server] = [each for each in images.SERVERS if each.name == name]
    lab.load_images(images.build(server))
    [reference] = server.references
    return reference


def nginx(lab, name, locations, **container):
    """Its ConfigMap, Deployment and Service. It listens on port 7000."""
    settings = apps.configmap(name, **{"site.conf": f"server {{\n  listen 7000;\n{locations}\n}}\n"})
    mounts = apps.mounting(name, "/etc/nginx/conf.d")
    return [
        settings,
        apps.workload(name, image=image_of(lab, "nginx"), command=None, **mounts, **container),
        apps.service(name),
    ]


def every_second(**handler):
    return {**handler, "periodSeconds": 1, "timeoutSeconds": 5}
