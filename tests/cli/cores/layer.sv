// In the style of hls4ml: each `ap_start` takes a sample of two wide words, and gives two narrow ones.
// For each word of the sample, the three bytes of a result are the sums of every third byte.
// As in a convolution, `place` is a static variable, which no reset clears. So a run that is cut short,
// even before its first word or after its last, spoils all later ones.
module layer (
  input  logic         ap_clk, ap_rst_n, ap_start,
  output logic         ap_done, ap_ready, ap_idle,
  input  logic [575:0] input_1_TDATA,
  input  logic         input_1_TVALID,
  output logic         input_1_TREADY,
  output logic [23:0]  layer2_out_TDATA,
  output logic         layer2_out_TVALID,
  input  logic         layer2_out_TREADY
);
  logic [5:0]  step;
  logic [1:0]  place = 0;
  logic [23:0] sums, later;
  assign {ap_idle, ap_done} = {step == 0, step == 40};
  assign input_1_TREADY = step == 1 || step == 2;
  assign layer2_out_TVALID = step == 3 || step == 4;
  wire takes = input_1_TVALID && input_1_TREADY, gives = layer2_out_TVALID && layer2_out_TREADY;
  assign ap_ready = takes && step == 2;

  always_comb begin
    sums = 24'(place ^ step[1:0]);
    for (int i = 0; i < 72; i++) sums[8*(i%3) +: 8] += input_1_TDATA[8*i +: 8];
  end

  always_ff @(posedge ap_clk) begin
    if (takes || gives) {later, layer2_out_TDATA} <= {sums, later};
    if (takes || gives || ap_idle && ap_start || step > 4) step <= step + 1;
    if (ap_rst_n && (takes || ap_idle && ap_start || ap_done)) place <= place + 1;
    if (ap_done || !ap_rst_n) step <= 0;
  end
endmodule
