#include "report/output/svg.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "common/format.hpp"

namespace ringrun::report {
namespace {

// The least of 1, 2, 5, 10, 20 and so on that is at least `value`.
double round_step(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= value) return factor * power;
  }
  return 10 * power;
}

std::string coordinates(const std::vector<Drawing::Point>& points) {
  std::string text;
  for (const auto [x, y] : points) text += formatted("{:.1f},{:.1f} ", x, y);
  return text;
}

}  // namespace

std::string html_escaped(std::string_view text) {
  std::string result;
  for (const char each : text) {
    if (std::string_view("&<>\"'").find(each) == std::string_view::npos) {
      result += each;
    } else {
      result += formatted("&#{};", static_cast<int>(each));
    }
  }
  return result;
}

Scale Scale::linear(double low, double high, Label label) {
  const double step = round_step(std::max({high - low, high * 1e-9, 1.0}) / 5);
  Scale scale;
  scale.low_ = std::floor(low / step) * step;
  const int steps = std::max(1, static_cast<int>(std::ceil((high - scale.low_) / step)));
  scale.high_ = scale.low_ + steps * step;
  for (int k = 0; k <= steps; ++k) scale.ticks_.push_back(scale.low_ + k * step);
  scale.label_ = std::move(label);
  return scale;
}

Scale Scale::logarithmic(double low, double high, Label label) {
  Scale scale;
  scale.logarithmic_ = true;
  scale.low_ = std::floor(std::log10(low));
  scale.high_ = std::floor(std::log10(high)) + 1;
  const auto decades = static_cast<int>(scale.high_ - scale.low_);
  for (int k = 0; k <= decades; k += 1 + decades / 8) {
    scale.ticks_.push_back(std::pow(10, scale.low_ + k));
  }
  scale.label_ = std::move(label);
  return scale;
}

Scale Scale::slots(size_t count, Label label) {
  Scale scale;
  scale.high_ = static_cast<double>(count);
  const auto step = static_cast<size_t>(round_step(std::max(1.0, scale.high_ / 10)));
  for (size_t k = 0; k < count; k += step) scale.ticks_.push_back(static_cast<double>(k) + 0.5);
  scale.label_ = std::move(label);
  return scale;
}

double Scale::fraction(double value) const {
  return ((logarithmic_ ? std::log10(value) : value) - low_) / (high_ - low_);
}

void Drawing::text(Point at, std::string_view text, Anchor anchor, int degrees) {
  constexpr std::array kAnchors{"start", "middle", "end"};
  shapes_ += formatted(
      R"svg(<text transform="translate({:.1f} {:.1f}) rotate({})" text-anchor="{}">{}</text>)svg",
      at.x, at.y, degrees, kAnchors[static_cast<size_t>(anchor)], html_escaped(text));
}

void Drawing::box(Box box, std::string_view style, std::string_view tip, double opacity) {
  shapes_ += formatted(
      R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"{}>{}</rect>)", style,
      box.left, box.top, box.width, box.height,
      opacity < 1 ? formatted(R"( opacity="{:.2f}")", opacity) : "",
      tip.empty() ? "" : formatted("<title>{}</title>", html_escaped(tip)));
}

void Drawing::dot(Point at, std::string_view style, std::string_view tip) {
  shapes_ +=
      formatted(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="3"><title>{}</title></circle>)",
                style, at.x, at.y, html_escaped(tip));
}

void Drawing::line(const std::vector<Point>& points, std::string_view style) {
  shapes_ += formatted(R"(<polyline class="{}" points="{}"/>)", style, coordinates(points));
}

void Drawing::area(const std::vector<Point>& points, std::string_view style) {
  shapes_ += formatted(R"(<polygon class="{}" points="{}"/>)", style, coordinates(points));
}

std::string Drawing::finish(std::string_view description) const {
  return formatted(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", kWidth,
                   kHeight, html_escaped(description), shapes_);
}

Chart::Chart(Drawing& drawing, Drawing::Box frame, Scale x, Scale y, std::string_view x_title)
    : frame_(frame), x_(std::move(x)), y_(std::move(y)) {
  const double right = frame.left + frame.width;
  const double bottom = frame.top + frame.height;
  for (const double tick : y_.ticks()) {
    const double level = bottom - frame.height * y_.fraction(tick);
    drawing.line({{frame.left, level}, {right, level}}, "grid");
    drawing.text({frame.left - 6, level}, y_.label(tick), Drawing::Anchor::kEnd);
  }
  if (x_title.empty()) return;
  for (const double tick : x_.ticks()) {
    const double place = frame.left + frame.width * x_.fraction(tick);
    drawing.line({{place, bottom}, {place, bottom + 4}}, "grid");
    drawing.text({place, bottom + 13}, x_.label(tick), Drawing::Anchor::kMiddle);
  }
  drawing.text({frame.left + frame.width / 2, bottom + 31}, x_title, Drawing::Anchor::kMiddle);
}

Drawing::Point Chart::at(double x, double y) const {
  return {frame_.left + frame_.width * x_.fraction(x),
          frame_.top + frame_.height * (1 - y_.fraction(y))};
}

}  // namespace ringrun::report
