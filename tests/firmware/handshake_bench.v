// Drives a learner of layers [2, 1] and batch 2, in 16-bit words, with stalls on both sides.
// It prints each output that it takes, and then the weights: after training, and after a reset.
module handshake_bench;
  reg clock = 0, reset = 1, in_valid = 0, out_ready = 0;
  reg [15:0] x0, x1, y;
  reg [1:0] address = 0;
  wire in_ready, out_valid;
  wire [31:0] prediction;
  wire signed [15:0] weight;
  integer inputs, targets, found, sent = 0, seed = 1;

  learner dut (
    .clock(clock), .reset(reset),
    .in_valid(in_valid), .in_ready(in_ready), .in_x({x1, x0}), .in_y(y),
    .out_valid(out_valid), .out_ready(out_ready), .out_prediction(prediction), .out_void(),
    .weight_address(address), .weight_write(1'b0), .weight_in(16'd0), .weight_out(weight)
  );

  task cycle;
    reg taken;
    begin
      #1 taken = in_valid && in_ready;
      if (out_valid && out_ready) begin
        $display("%0d %0d", $signed(prediction[15:0]), $signed(prediction[31:16]));
      end
      clock = 1;
      #1 clock = 0;
      if (taken) {in_valid, x0, x1, y} = {1'b0, 48'bx};
    end
  endtask

  task print_weights;
    for (integer k = 0; k < 3; k = k + 1) begin
      address = k;
      #1 $display("%0d", weight);
    end
  endtask

  initial begin
    inputs = $fopen("inputs.txt", "r");
    targets = $fopen("targets.txt", "r");
    cycle;
    reset = 0;
    repeat (1000) begin
      if (!in_valid && sent < 40 && $random(seed) % 3) begin
        found = $fscanf(inputs, "%d %d", x0, x1) + $fscanf(targets, "%d", y);
        in_valid = 1;
        sent = sent + 1;
      end
      out_ready = $random(seed) % 7 == 0;
      cycle;
    end
    print_weights;
    reset = 1;
    cycle;
    print_weights;
  end
endmodule
