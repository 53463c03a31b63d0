// A four-tap LMS filter that learns from one sample a clock. lms.toml gives its formats.
// Samples and the error have 6 fraction bits. Weights, sums and updates have 8.
`timescale 1ns / 1ps
module lms (
  input clock,
  input load,             // take weights_in, in place of learning
  input [39:0] weights_in,
  input [31:0] x,
  input signed [7:0] y,
  output reg [39:0] weights
);
  localparam signed RATE = 3;  // 0.375, with 3 fraction bits

  // Drops some fraction bits, rounding ties up, and saturates to a width.
  function signed [31:0] cast(input signed [31:0] value, input integer dropped, width);
    reg signed [31:0] rounded, limit;
    begin
      rounded = (value + ((1 <<< dropped) >>> 1)) >>> dropped;
      limit = 1 <<< (width - 1);
      cast = rounded >= limit ? limit - 1 : rounded < -limit ? -limit : rounded;
    end
  endfunction

  function signed [31:0] tap(input integer k);
    tap = $signed(x[8 * k +: 8]);
  endfunction

  function signed [31:0] weight(input integer k);
    weight = $signed(weights[10 * k +: 10]);
  endfunction

  integer k;
  reg signed [31:0] sum, error, scaled;

  always @(posedge clock)
    if (load) weights <= weights_in;
    else begin
      sum = 0;
      for (k = 0; k < 4; k = k + 1)
        sum = cast(sum + cast(tap(k) * weight(k), 6, 11), 0, 11);
      error = cast(cast(sum, 2, 8) - y, 0, 8);
      scaled = cast(-RATE * error, 1, 8);
      for (k = 0; k < 4; k = k + 1)
        weights[10 * k +: 10] <= cast(weight(k) + cast(scaled * tap(k), 6, 8), 0, 10);
    end
endmodule
