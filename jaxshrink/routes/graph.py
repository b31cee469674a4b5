from jaxshrink.routes import Declined


def reduce(run, seen):
    raise Declined("it fails before JAX has a computation")
