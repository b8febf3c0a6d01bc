"""The suite `field`: incidents that people reported, restaged on third-party servers.

Changes are shipped as a team would ship them, by `kubectl apply` or `helm upgrade`. The users' error ratio is the only
SLO. The judge asks the users about their last ten requests, since its own would fill the API's threads. So a run's
failed requests count moments at which one had just failed, and its time to restored service is about 5 s late.
"""
