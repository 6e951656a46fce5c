#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ringrun::report {

// Printable text as it may stand in an element or a quoted attribute.
std::string html_escaped(std::string_view text);

// Maps values to a fraction of an axis, and chooses round ones to label.
class Scale {
 public:
  using Label = std::function<std::string(double)>;

  // Widens the range to round values.
  static Scale linear(double low, double high, Label label);
  static Scale logarithmic(double low, double high, Label label);
  // For `count` things side by side, of which thing k lies between k and k + 1.
  static Scale slots(size_t count, Label label);

  double fraction(double value) const;
  const std::vector<double>& ticks() const { return ticks_; }
  std::string label(double tick) const { return label_(tick); }

 private:
  double low_ = 0;
  double high_ = 1;
  bool logarithmic_ = false;
  std::vector<double> ticks_;
  Label label_;
};

// An inline SVG image. Its colours come from the page's classes, and it escapes all text.
class Drawing {
 public:
  struct Point {
    double x;
    double y;
  };
  struct Box {
    double left;
    double top;
    double width;
    double height;
  };
  enum class Anchor : uint8_t { kStart, kMiddle, kEnd };

  static constexpr double kWidth = 560;
  static constexpr double kHeight = 300;

  void text(Point at, std::string_view text, Anchor anchor, int degrees = 0);
  // `tip` shows when the pointer rests on the shape.
  void box(Box box, std::string_view style, std::string_view tip, double opacity = 1);
  void dot(Point at, std::string_view style, std::string_view tip);
  void line(const std::vector<Point>& points, std::string_view style);
  void area(const std::vector<Point>& points, std::string_view style);

  std::string finish(std::string_view description) const;

 private:
  std::string shapes_;
};

// A part of a drawing with two axes.
class Chart {
 public:
  // Draws the grid, and the labels beside `frame`. An empty `x_title` leaves the x axis bare.
  Chart(Drawing& drawing, Drawing::Box frame, Scale x, Scale y, std::string_view x_title);

  Drawing::Point at(double x, double y) const;

 private:
  Drawing::Box frame_;
  Scale x_;
  Scale y_;
};

}  // namespace ringrun::report
