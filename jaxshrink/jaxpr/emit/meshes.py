"""Meshes and shardings, each named once at the top of the file if it is used more than once."""

import math
from collections import Counter

from jaxshrink.jaxpr.emit.expr import Expr, call, name, only_set, pack
from jaxshrink.jaxpr.emit.release import JaxApi
from jaxshrink.jaxpr.program import Program, Sharding


class Meshes:
    def __init__(self, program: Program, release: JaxApi) -> None:
        self.assignments: dict[str, Expr] = {}
        self._program, self._release = program, release
        self._named: dict[object, Expr] = {}
        given = [argument.sharding for argument in program.arguments.values()]
        constraints = [equation.params["sharding"] for equation in program.walk("sharding_constraint")]
        self._uses = Counter([*given, *program.output_shardings, *constraints])

    @property
    def ambient(self) -> Expr | None:
        """The context around the call that explicit mesh axes need, or a lowering for an absent device."""
        if target := self._program.context.target:
            device = call("jax.sharding.AbstractDevice", **dict(target))
            mesh = call("jax.sharding.AbstractMesh", (), (), abstract_device=device)
            return call("jax.sharding.use_abstract_mesh", mesh)
        axes = self._program.context.axes
        for names in self._program.meshes:
            if any(axes[axis].explicit for axis in names):
                setter = "jax.set_mesh" if self._release.has("jax.set_mesh") else "jax.sharding.use_mesh"
                return call(setter, self.mesh(names))
        return None

    def mesh(self, names: tuple[str, ...]) -> Expr:
        if names not in self._named:
            context = self._program.context
            axes = [context.axes[axis] for axis in names]
            count = math.prod(axis.size for axis in axes)
            devices = call("jax.devices")
            if not (context.forces_devices and count == self._program.devices):
                devices = devices[Expr(f":{count:d}")]
            if len(axes) > 1:
                devices = call("np.reshape", devices, tuple(axis.size for axis in axes))
            kinds = tuple(name("AxisType.Explicit" if axis.explicit else "AxisType.Auto") for axis in axes)
            explicit = {"axis_types": kinds} if any(axis.explicit for axis in axes) else {}
            self._assign(names, "mesh", call("Mesh", devices, names, **explicit))
        return self._named[names]

    def spec(self, sharding: Sharding) -> Expr:
        maker = name("jax.P" if self._release.has("jax.P") else "P")
        parts = [maker.dot("UNCONSTRAINED") if axes is None else pack(axes) for axes in sharding.spec]
        while parts and parts[-1] is None:
            parts.pop()
        return maker(*parts)

    def of_result(self, sharding: Sharding, exact: bool) -> Expr | None:
        """An operation's `out_sharding`, which is relative to the mesh around the call."""
        if not any(self._program.context.axes[axis].explicit for axis in sharding.mesh):
            return None
        spec = self.spec(sharding)
        return call("NamedSharding", call("jax.sharding.get_abstract_mesh"), spec) if exact else spec

    def sharding(self, sharding: Sharding) -> Expr:
        if sharding in self._named:
            return self._named[sharding]
        maker = "jax.NamedSharding" if self._release.has("jax.P") else "NamedSharding"
        memory = only_set(memory_kind=sharding.memory)
        value = call(maker, self.mesh(sharding.mesh), self.spec(sharding), **memory)
        if self._uses[sharding] < 2:
            return value
        return self._assign(sharding, "split" if any(sharding.spec) else "replicated", value)

    def _assign(self, thing: object, hint: str, value: Expr) -> Expr:
        taken = sum(known.startswith(hint) for known in self.assignments)
        variable = f"{hint}{taken + 1}" if taken else hint
        self.assignments[variable], self._named[thing] = value, Expr(variable)
        return self._named[thing]
