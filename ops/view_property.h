#pragma once

#include "ops/simple_property.h"
#include "ops/view.h"

namespace shoal {

class ViewProperty : public SimpleProperty {
 public:
  Shapes OutputShapes(const Shapes& inputs) const final { return Lower(inputs).outputs; }
  std::unique_ptr<Operator> CreateOperatorEx(const OperatorSetup& setup) const final {
    return KernelFor(Lower(ShapesOf(setup.inputs)), setup);
  }

 protected:
  virtual ViewPlan Lower(const Shapes& inputs) const = 0;

  // The elements of a view of the first input, in its order, under `shape` or else its own.
  static ViewPlan Show(const Strided& view, const Shape& shape = {}) {
    return {{shape.ndim() > 0 ? shape : Shape(view.extents)},
            {{view, Strided(Shape(view.extents))}}};
  }

  // For a second input of which only the shape counts.
  void TakeShapeFrom(const char* data, const char* like) {
    traits_.arguments = {data, like};
    traits_.inputs_of_any_type = {1};
  }
};

// The parts of the View family.
void DefineSlicing(Registry& registry);
void DefineReshaping(Registry& registry);

}  // namespace shoal
