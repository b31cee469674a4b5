# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.7.0",
#     "jaxlib==0.7.0",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
# ]
# ///
"""Optical flow after Lucas and Kanade: one small least-squares problem for each patch of the image."""
import jax
import jax.numpy as jnp
import numpy as np

SIZE, PATCH = 32, 8


def patches(image):
    n = SIZE // PATCH
    return image.reshape(n, PATCH, n, PATCH).transpose(0, 2, 1, 3).reshape(n * n, PATCH * PATCH)


def patch_flow(dy, dx, dt):
    # lstsq rather than the normal equations: edges and flat areas are rank deficient.
    return jnp.linalg.lstsq(jnp.stack([dy, dx], axis=1), -dt)[0]


@jax.jit
def flow(before, after):
    before, after = before / 255.0, after / 255.0
    dy, dx = jnp.gradient(0.5 * (before + after))
    return jax.vmap(patch_flow)(patches(dy), patches(dx), patches(after - before))


@jax.jit
def camera_motion(vectors, image):
    contrast = patches(image).std(axis=1)
    return (contrast @ vectors) / contrast.sum()


def frame(time):
    y, x = np.mgrid[:SIZE, :SIZE]
    scene = 128 + 60 * np.sin(0.4 * (x - 0.5 * time)) * np.cos(0.3 * (y - 0.2 * time))
    if time >= 2:
        scene[:10, :10] = 255  # glare saturates a corner
    return scene.astype("float32")


def main():
    position = np.zeros(2)
    for time in range(5):
        before, after = frame(time), frame(time + 1)
        position += np.asarray(camera_motion(flow(before, after), before))
        print(time, position)
    assert np.isfinite(position).all(), "lost track of the camera"


if __name__ == "__main__":
    main()
