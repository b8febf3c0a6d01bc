"""The suite `field`: incidents that people reported, restaged on third-party servers."""
